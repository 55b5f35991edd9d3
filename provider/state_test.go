package provider_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The files in testdata stand for those that users have. They are never written
// again: a change that fails these tests needs a state upgrader. Of the backups, a
// plan reads only the manifests.
const version1 = "testdata/version1"

// newOldSite has the configuration, state and backups in a folder of testdata.
func newOldSite(t *testing.T, v variant, folder string) *site {
	t.Helper()
	s := newBareSite(t, v, t.TempDir())
	s.must(os.CopyFS(s.storage, os.DirFS(filepath.Join(folder, "backups"))))
	s.must(os.CopyFS(filepath.Join(s.Dir, "old"), os.DirFS(folder)))
	s.configure(s.read("old/main.tf"))
	s.must(s.Write("terraform.tfstate", s.read("old/state.json")))
	return s
}

func (s *site) plansNothing(args ...string) {
	s.t.Helper()
	if planned := s.plan(append(args, "-detailed-exitcode")...).plans(); len(planned.diagnostics) > 0 {
		s.t.Errorf("the plan has something to say:\n%v", planned)
	}
}

func TestStateOfVersion1PlansNoChange(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newOldSite(t, v, version1)
		s.plansNothing()

		// Another release may have lacked some attributes, and had others.
		other := strings.NewReplacer(`"spool_dir":`, `"retired":`, `"total_queues":`, `"dropped":`, `"report_json":`, `"dropped":`)
		s.must(s.Write("terraform.tfstate", other.Replace(s.read("old/state.json"))))
		s.plansNothing()
	}, terraform, oldTerraform, openTofu)
}

func TestObjectsOfAnyShapeSurviveTheUpgrade(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newOldSite(t, v, filepath.Join(version1, "shapes"))
		s.plansNothing()

		// One key is unknown and turns out unchanged, and another's change is ignored.
		s.apply("-var=generation=2").plans("update rabbitmqbackup_restore.ignoring")
		s.plansNothing("-var=generation=2")

		s.configure(strings.Replace(s.read("main.tf"), "timeouts  = var.timeouts", "", 1))
		s.apply("-var=generation=2").plans("update rabbitmqbackup_backup.typed")
		s.has("rabbitmqbackup_backup.typed", `{"timeouts": null, "total_messages": 5}`)
	}, terraform, oldTerraform, openTofu)
}
