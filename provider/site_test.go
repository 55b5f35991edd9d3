package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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

// cheapStarts halve the CPU time of a command. Terraform starts the provider several times in each.
// Every start would make and verify new certificates, and send a trace log for Terraform to discard.
var cheapStarts = []string{"TF_DISABLE_PLUGIN_TLS=1", "TF_LOG_SDK=off", "GOGC=400", "GOMAXPROCS=1"}

// startAsUsersDo undoes [cheapStarts], for a benchmark or a search of the whole log.
func (s *site) startAsUsersDo() {
	s.Env = slices.DeleteFunc(s.Env, func(v string) bool { return slices.Contains(cheapStarts, v) })
}

// newBareSite has no brokers.
func newBareSite(tb testing.TB, v variant, storage string) *site {
	tb.Helper()
	s := &site{Workspace: testbed.NewWorkspace(tb, v.cli, ""), t: tb, storage: storage}
	s.Env = append(s.Env, cheapStarts...)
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
