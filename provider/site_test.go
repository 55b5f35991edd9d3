package provider_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A variant is one way to run the provider.
type variant struct {
	cli      testbed.Program
	executor bool
}

var (
	terraform          = variant{cli: testbed.Terraform}
	terraformRemote    = variant{cli: testbed.Terraform, executor: true}
	oldTerraform       = variant{cli: testbed.OldTerraform}
	oldTerraformRemote = variant{cli: testbed.OldTerraform, executor: true}
	openTofu           = variant{cli: testbed.OpenTofu}
	openTofuRemote     = variant{cli: testbed.OpenTofu, executor: true}
)

func (v variant) String() string {
	if v.executor {
		return v.cli.String() + " with the executor"
	}
	return v.cli.String()
}

func onEach(t *testing.T, test func(*testing.T, variant), variants ...variant) {
	t.Helper()
	for _, v := range variants {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// A site is a workspace whose environment points the provider at a directory, and
// at a vhost of the same name on a source and a target. Only the source's exists.
type site struct {
	*testbed.Workspace

	t              testing.TB
	source, target *testbed.VHost
	storage        string
}

func newSite(t *testing.T, v variant) *site {
	t.Helper()
	return newSiteOn(t, v, testbed.Source(t).VHost(t))
}

func newSiteOn(t *testing.T, v variant, source *testbed.VHost) *site {
	t.Helper()
	s := newBareSite(t, v, t.TempDir())
	s.source, s.target = source, testbed.Target(t).ExpectVHost(t, source.Name)
	s.connect("SOURCE", s.source)
	s.connect("TARGET", s.target)
	return s
}

// newBareSite has no brokers.
func newBareSite(tb testing.TB, v variant, storage string) *site {
	tb.Helper()
	s := &site{Workspace: testbed.NewWorkspace(tb, v.cli, ""), t: tb, storage: storage}
	s.moveMachine()
	s.set("STORAGE_BACKEND", "filesystem")
	s.set("STORAGE_PATH", storage)
	if v.executor {
		s.set("EXECUTOR_PATH", testbed.Executor.Path(tb))
	}
	return s
}

// set sets one of the provider's environment variables.
func (s *site) set(name, value string) { s.Env = append(s.Env, "RABBITMQBACKUP_"+name+"="+value) }

func (s *site) connect(role string, v *testbed.VHost) {
	s.set(role+"_AMQP_URL", v.URL())
	s.set(role+"_MANAGEMENT_URL", v.Broker.ManagementURL())
	s.set(role+"_MANAGEMENT_USERNAME", testbed.Username)
	s.set(role+"_MANAGEMENT_PASSWORD", testbed.Password)
}

// moveMachine leaves the local checkpoints behind.
func (s *site) moveMachine() { s.Env = append(s.Env, "XDG_STATE_HOME="+s.t.TempDir()) }

func (s *site) loseState() {
	s.t.Helper()
	s.must(os.Remove(filepath.Join(s.Dir, "terraform.tfstate")))
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// fill declares a queue on the source with numbered messages.
func (s *site) fill(queue, queueType string, messages int) {
	s.t.Helper()
	s.source.Declare(s.t, queue, queueType, nil)
	s.source.Fill(s.t, queue, messages)
}

// configure replaces main.tf. VHOST stands for the site's quoted vhost.
func (s *site) configure(blocks ...string) {
	s.t.Helper()
	text := strings.Join(blocks, "\n")
	if s.source != nil {
		text = strings.ReplaceAll(text, "VHOST", fmt.Sprintf("%q", s.source.Name))
	}
	s.must(s.Write("main.tf", text))
}

func block(header string, lines ...string) string {
	return header + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

// The addresses of the resources that backupBlock and restoreBlock write.
const (
	theBackup  = "rabbitmqbackup_backup.it"
	theRestore = "rabbitmqbackup_restore.it"
)

const (
	namedFirst = `backup_id = "first"`
	fromBackup = "backup_id = " + theBackup + ".id\nmanifest_checksum = " + theBackup + ".manifest_checksum"
)

func backupBlock(lines ...string) string {
	return block(`resource "rabbitmqbackup_backup" "it"`, append(lines, `queues = { vhosts = [VHOST] }`)...)
}

func restoreBlock(lines ...string) string {
	return block(`resource "rabbitmqbackup_restore" "it"`, lines...)
}

// takeBackup leaves backup "first" in storage, and nothing in the state.
func (s *site) takeBackup() {
	s.t.Helper()
	s.configure(backupBlock(namedFirst))
	s.apply().succeeds()
	s.loseState()
}

type state struct {
	Outputs   map[string]struct{ Value json.RawMessage }
	Resources []struct {
		Mode, Type, Name string
		Instances        []struct{ Attributes map[string]json.RawMessage }
	}
}

func (s *site) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	s.must(err)
	return string(text)
}

func (s *site) state() (current state) {
	s.t.Helper()
	// Terraform may write no state, or an empty file, until it has something to keep.
	if text, _ := os.ReadFile(filepath.Join(s.Dir, "terraform.tfstate")); len(text) > 0 {
		s.must(json.Unmarshal(text, &current))
	}
	return current
}

// attributes returns nil for a resource or data source that is not in the state.
func (s *site) attributes(address string) map[string]json.RawMessage {
	s.t.Helper()
	for _, r := range s.state().Resources {
		if strings.TrimPrefix(r.Mode+"."+r.Type+"."+r.Name, "managed.") == address && len(r.Instances) > 0 {
			return r.Instances[0].Attributes
		}
	}
	return nil
}

func (s *site) text(address, attribute string) (text string) {
	s.t.Helper()
	s.must(json.Unmarshal(s.attributes(address)[attribute], &text))
	return text
}

// has checks the attributes that a JSON object names.
func (s *site) has(address, want string) {
	s.t.Helper()
	var wanted map[string]json.RawMessage
	s.must(json.Unmarshal([]byte(want), &wanted))
	got := s.attributes(address)
	for name, value := range wanted {
		s.sameJSON(address+"."+name, string(value), got[name])
	}
}

func (s *site) outputs(name, want string) {
	s.t.Helper()
	s.sameJSON("output "+name, want, s.state().Outputs[name].Value)
}

func (s *site) sameJSON(what, want string, got json.RawMessage) {
	s.t.Helper()
	if s.source != nil {
		got = bytes.ReplaceAll(got, []byte(s.source.Name), []byte("VHOST"))
	}
	var wanted, found any
	s.must(json.Unmarshal([]byte(want), &wanted))
	if err := json.Unmarshal(got, &found); err != nil {
		s.t.Fatalf("%s is not there: %v", what, err)
	}
	if diff := cmp.Diff(wanted, found); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// files returns the content of everything in storage, by path.
func (s *site) files() map[string]string {
	s.t.Helper()
	root, files := os.DirFS(s.storage), map[string]string{}
	s.must(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		files[path] = string(content)
		return err
	}))
	return files
}

func (s *site) glob(pattern string) []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.storage, pattern))
	s.must(err)
	return paths
}

// stores checks which finished backups are in storage.
func (s *site) stores(want ...string) {
	s.t.Helper()
	var got []string
	for _, manifest := range s.glob("*/manifest.json") {
		got = append(got, filepath.Base(filepath.Dir(manifest)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("stored backups (-want +got):\n%s", diff)
	}
}

func (s *site) targetHolds(queue string, want int) {
	s.t.Helper()
	if got := s.target.Depth(s.t, queue); got != want {
		s.t.Errorf("the target's %s holds %d messages, want %d", queue, got, want)
	}
}
