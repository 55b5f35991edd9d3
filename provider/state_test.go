package provider_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The files in testdata stand for those that users have. They are never written
// again: a change that fails this test needs a state upgrader. Of the backups, a
// plan reads only the manifests.
func TestStateOfVersion1PlansNoChange(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		const version1 = "testdata/version1"
		s := newBareSite(t, v, t.TempDir())
		s.must(os.CopyFS(s.storage, os.DirFS(filepath.Join(version1, "backups"))))
		s.must(os.CopyFS(filepath.Join(s.Dir, "old"), os.DirFS(version1)))
		s.configure(s.read("old/main.tf"))
		written := s.read("old/state.json")

		// Another release may have lacked some attributes, and had others.
		other := strings.NewReplacer(`"spool_dir":`, `"retired":`, `"total_queues":`, `"dropped":`, `"report_json":`, `"dropped":`)
		for _, text := range []string{written, other.Replace(written)} {
			s.must(s.Write("terraform.tfstate", text))
			if planned := s.plan("-detailed-exitcode").plans(); len(planned.diagnostics) > 0 {
				t.Errorf("the plan has something to say:\n%v", planned)
			}
		}
	}, terraform, oldTerraform, openTofu)
}
