package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const examples = "../examples"

// useRunbook replaces the site's configuration with a runbook's.
func (s *site) useRunbook(name string) {
	s.t.Helper()
	s.must(errors.Join(os.Remove(filepath.Join(s.Dir, "main.tf")), os.Remove(filepath.Join(s.Dir, "versions.tf"))))
	s.must(os.CopyFS(s.Dir, os.DirFS(filepath.Join(examples, "runbooks", name))))
}

// elsewhere returns a site with the same storage and target, but no state and no source broker.
func (s *site) elsewhere(v variant) *site {
	s.t.Helper()
	other := newBareSite(s.t, v, s.storage)
	other.source, other.target = s.source, s.target
	other.connect("TARGET", s.target)
	other.set("TARGET_AMQP_URL", s.target.Broker.AMQPURL("/"))
	return other
}

func (s *site) backUpNightly(date string) run {
	return s.apply("-var=date="+date, fmt.Sprintf("-var=vhosts=[%q]", s.source.Name), "-var=keep={last=2}")
}

func TestRunbookNightlyBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraform)
	s.fill("orders", testbed.Quorum, 5)

	// The first night has the resources of an earlier release's runbook, and the second is the changelog's upgrade step.
	s.configure(block(`resource "rabbitmqbackup_prune" "expired"`, "backup_ids = []"), block(`resource "rabbitmqbackup_backup" "nightly"`,
		`backup_id = "nightly-2027-01-01"`, `labels = { schedule = "nightly" }`, "queues = { vhosts = [VHOST] }", "incremental = true"))
	s.apply().succeeds()
	s.useRunbook("nightly-backup")
	s.backUpNightly("2027-01-02").
		plans("create rabbitmqbackup_series.nightly", "delete rabbitmqbackup_backup.nightly", "delete rabbitmqbackup_prune.expired")
	s.stores("nightly-2027-01-01", "nightly-2027-01-02")

	s.backUpNightly("2027-01-03").plans("update rabbitmqbackup_series.nightly")
	s.stores("nightly-2027-01-02", "nightly-2027-01-03")
	s.outputs("manifest_checksum", fmt.Sprintf("%q", checksumOf(s.files()["nightly-2027-01-03/manifest.json"])))
	s.backUpNightly("2027-01-03").plans()
	s.source.DrainInOrder(t, "orders", 5)

	s.apply("-var=date=2027-01-04", fmt.Sprintf("-var=vhosts=[%q]", s.source.Name), "-var=keep={}", "-var=keep_within=1d").succeeds()
	s.stores("nightly-2027-01-02", "nightly-2027-01-03", "nightly-2027-01-04")
}

func TestRunbookWeeklyDrill(t *testing.T) {
	t.Parallel()
	nightly := newSite(t, terraform)
	nightly.fill("orders", testbed.Quorum, 30)
	nightly.useRunbook("nightly-backup")
	nightly.backUpNightly("2027-01-01").succeeds()

	s := nightly.elsewhere(terraformRemote)
	s.useRunbook("weekly-drill")
	vhost := "-var=vhost=" + s.source.Name
	first := testbed.Target(t).ExpectVHost(t, s.source.Name+"-drill-W01")
	second := testbed.Target(t).ExpectVHost(t, s.source.Name+"-drill-W02")
	s.plan(vhost, "-var=week=W01", "-var=max_age=-1h").fails("nightly-2027-01-01, is older than")
	s.apply(vhost, "-var=week=W01").succeeds()
	first.DrainInOrder(t, "orders", 30)

	var text string
	var report struct {
		Status string
		Queues []struct {
			Confirmed int
			Verified  string
		}
	}
	s.must(errors.Join(json.Unmarshal(s.state().Outputs["audit_report"].Value, &text), json.Unmarshal([]byte(text), &report)))
	if got := fmt.Sprint(report); got != "{restored [{30 content}]}" {
		t.Errorf("the report says %s:\n%s", got, text)
	}

	// A new backup is no new drill; a new week is, and of the new backup.
	nightly.source.Publish(t, "", "orders", 1, testbed.Numbered(30, 0))
	nightly.backUpNightly("2027-01-02").succeeds()
	s.must(os.RemoveAll(filepath.Join(s.storage, "nightly-2027-01-01")))
	s.plan(vhost, "-var=week=W01").plans()
	s.apply(vhost, "-var=week=W02").plans("replace rabbitmqbackup_restore.drill")
	second.DrainInOrder(t, "orders", 31)
}

func TestRunbookManifestToModule(t *testing.T) {
	t.Parallel()
	nightly := newSite(t, oldTerraform)
	nightly.fill("orders", testbed.Classic, 80)
	nightly.fill("mail", testbed.Classic, 1)
	nightly.source.Exchange(t, "shop", "topic")
	nightly.source.Bind(t, "orders", "shop", "order.#")
	nightly.source.Broker.API(t, "PUT", testbed.Path("parameters", "shovel", nightly.source.Name, "link"), map[string]any{"value": map[string]any{
		"src-uri": nightly.source.URL(), "src-queue": "idle", "dest-uri": nightly.source.URL(), "dest-queue": "mail",
	}}, nil)
	nightly.source.Declare(t, "idle", testbed.Classic, nil)
	nightly.configure(block(`resource "rabbitmqbackup_backup" "it"`, `labels = { schedule = "nightly" }`,
		`queues = { vhosts = [VHOST], exclude = ["idle"] }`))
	nightly.apply().succeeds()

	s := nightly.elsewhere(oldTerraformRemote)
	s.useRunbook("manifest-to-module")
	s.MustRun(t, "get")
	s.apply().succeeds()
	s.outputs("alerts", `{"VHOST/mail": {"max_depth": 100, "fed_by": []}, "VHOST/orders": {"max_depth": 160, "fed_by": ["shop"]}}`)
	for _, secret := range []string{testbed.Password, "password_hash", "src-uri"} {
		checkNoSecret(t, secret, map[string]string{"state": s.read("terraform.tfstate")})
	}
}

func TestTheExamplesInTheDocsAreValid(t *testing.T) {
	t.Parallel()
	s := newBareSite(t, terraform, t.TempDir())
	paths, err := filepath.Glob(filepath.Join(examples, "*", "rabbitmqbackup_*", "*.tf"))
	s.must(err)
	var modules []string
	for i, path := range append(paths, filepath.Join(examples, "provider", "provider.tf")) {
		dir := fmt.Sprint("example", i)
		s.must(os.CopyFS(filepath.Join(s.Dir, dir), os.DirFS(filepath.Dir(path))))
		arguments := []string{fmt.Sprintf(`source = "./%s"`, dir)}
		if i < len(paths) {
			s.must(s.Write(filepath.Join(dir, "versions.tf"), s.read("versions.tf")))
		} else {
			arguments = append(arguments, `password = "secret"`)
		}
		modules = append(modules, block(fmt.Sprintf("module %q", dir), arguments...))
	}
	s.configure(modules...)
	s.MustRun(t, "get")
	s.run("validate", "-json").succeeds()

	formatted, err := filepath.Abs(examples)
	s.must(err)
	s.MustRun(t, "fmt", "-check", "-recursive", formatted)
}

func TestRunbookShardedBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	for _, queue := range []string{"orders", "mail", "audit", "refunds"} {
		s.fill(queue, testbed.Classic, 5)
	}
	s.useRunbook("sharded-backup")
	s.apply("-var=date=2027-01-01", "-var=shards=3", fmt.Sprintf("-var=vhosts=[%q]", s.source.Name)).succeeds()
	s.stores("sharded-2027-01-01-0", "sharded-2027-01-01-1", "sharded-2027-01-01-2")
	s.outputs("messages", "20")
}
