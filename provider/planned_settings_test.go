package provider_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestASavedPlanIsRefusedForAnotherBroker(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		s.takeBackup()
		// Each broker would do in the other's place.
		s.source.DrainInOrder(t, "orders", 3)
		s.target = testbed.Target(t).NamedVHost(t, s.source.Name)
		source, target := testbed.Addr(s.source.Broker.AMQPPort), testbed.Addr(s.target.Broker.AMQPPort)
		applySwapped := func() run {
			before, env := s.files(), s.Env
			s.connect("SOURCE", s.target)
			s.connect("TARGET", s.source)
			applied := s.apply("saved")
			s.Env = env
			if diff := cmp.Diff(before, s.files()); diff != "" || s.source.Depth(t, "orders") > 0 {
				t.Errorf("the apply wrote to the other broker, or to storage:\n%s", diff)
			}
			return applied
		}
		configure := func(run int) {
			triggers := fmt.Sprintf("triggers = { run = %d }", run)
			s.configure(backupBlock(triggers, "delete_on_destroy = true"), restoreBlock(namedFirst, triggers, `on_nonempty_queue = "append"`))
		}

		configure(1)
		s.plan("-out=saved").succeeds().warns("will read", source)
		s.shows(`planned_broker = "`+source, `planned_broker = "`+target, `target_address = "`+target)
		applySwapped().fails(theBackup, "planned_broker", source, target).fails(theRestore, "planned_broker", source, target)

		// A replacement would begin by deleting the backup and the restore's checkpoint.
		s.apply().succeeds()
		configure(2)
		s.plan("-out=saved").plans("replace "+theBackup, "replace "+theRestore)
		applySwapped().fails("made for "+source, "source_broker is now "+target).fails("made for "+target, "target_broker is now "+source)
		s.targetHolds("orders", 3)
	}, terraform, oldTerraform, openTofu)
}

func TestANewAddressAloneRestoresNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.fill("orders", testbed.Classic, 3)
	resources := backupBlock(namedFirst) + restoreBlock(fromBackup, lateTriggers, `on_nonempty_queue = "append"`)
	s.configure(late(1, "a"), resources)
	s.apply().succeeds()

	s.connect("TARGET", s.source)
	s.configure(late(2, "a"), resources)
	s.apply().plans("replace " + theRestore).warns("restore does not run again")
	s.has(theRestore, fmt.Sprintf(`{"target_address": %q}`, testbed.Addr(s.target.Broker.AMQPPort)))
	s.source.DrainInOrder(t, "orders", 3)
}

// shows checks the text of the saved plan, whatever its spacing.
func (s *site) shows(parts ...string) {
	s.t.Helper()
	shown := strings.Join(strings.Fields(s.MustRun(s.t, "show", "-no-color", "saved")), " ")
	for _, want := range parts {
		if !strings.Contains(shown, want) {
			s.t.Errorf("the plan does not show %s:\n%s", want, shown)
		}
	}
}

// applySavedWith applies the saved plan with one variable changed.
func (s *site) applySavedWith(name, value string) run {
	defer func(env []string) { s.Env = env }(s.Env)
	s.set(name, value)
	return s.apply("saved")
}

func TestASavedPlanIsRefusedForOtherStorage(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraform)
	s.fill("orders", testbed.Classic, 1)
	s.takeBackup()
	configure := func(id string, more ...string) {
		s.configure(append(more, backupBlock(fmt.Sprintf("backup_id = %q", id), "delete_on_destroy = true"))...)
	}
	configure("second")
	s.apply().succeeds()
	other := &site{t: t, storage: t.TempDir()}
	s.must(os.CopyFS(other.storage, os.DirFS(s.storage)))

	prune := block(`resource "rabbitmqbackup_prune" "it"`, `backup_ids = ["first"]`)
	configure("third", prune)
	s.plan("-out=saved").plans("create rabbitmqbackup_prune.it", "replace "+theBackup)
	s.shows(fmt.Sprintf("planned_storage = %q", s.storage))
	s.applySavedWith("STORAGE_PATH", other.storage).
		fails("rabbitmqbackup_prune.it", "planned_storage", s.storage, other.storage).
		fails("made for "+s.storage, "storage is now "+other.storage)
	s.stores("first", "second")
	other.stores("first", "second")

	// A relative path is the same in another checkout.
	s.set("STORAGE_PATH", "backups")
	s.must(os.CopyFS(s.Dir+"/backups", os.DirFS(s.storage)))
	configure("second", prune)
	s.plan("-out=saved").plans("create rabbitmqbackup_prune.it")
	checkout := t.TempDir() + "/checkout"
	s.must(os.Rename(s.Dir, checkout))
	s.Dir, s.storage = checkout, checkout+"/backups"
	s.applySavedWith("STORAGE_PATH", "./backups/").succeeds()
	s.stores("second")

	// What has run is a record, wherever the provider points later.
	s.set("STORAGE_PATH", other.storage)
	s.plansNothing()
}

func TestASavedPlanIsRefusedForAnotherPortOfTheBroker(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.fill("orders", testbed.Classic, 3)
	s.takeBackup()
	s.configure(restoreBlock(namedFirst))
	s.plan("-out=saved").succeeds()
	s.shows(fmt.Sprintf("planned_management_url = %q", s.target.Broker.ManagementURL()))

	// The first is the same broker, so that no other check can be what refuses it.
	alias := strings.Replace(s.target.Broker.ManagementURL(), "127.0.0.1", "localhost", 1)
	s.applySavedWith("TARGET_MANAGEMENT_URL", alias).fails(theRestore, "planned_management_url", alias)
	s.plan("-out=saved").succeeds()
	s.applySavedWith("TARGET_STREAM_PORT", fmt.Sprint(s.source.Broker.StreamPort)).fails(theRestore, "planned_stream_port")

	s.plan("-out=saved").succeeds()
	s.applySavedWith("TARGET_MANAGEMENT_URL", s.target.Broker.ManagementURL()+"/").succeeds()
	s.targetHolds("orders", 3)
}

func TestASavedPlanOverwritesOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofuRemote)
	s.fill("orders", testbed.Classic, 3)
	s.source.Policy(t, "low", "^none$", map[string]any{"max-length": 10})
	s.takeBackup()
	s.target = testbed.Target(t).NamedVHost(t, s.source.Name)
	setLimit := func(limit int) { s.target.Policy(t, "low", "^none$", map[string]any{"max-length": limit}) }
	hasLimit := func(want int) {
		t.Helper()
		var policy struct{ Definition map[string]int }
		s.target.Broker.API(t, "GET", testbed.Path("policies", s.target.Name, "low"), nil, &policy)
		if got := policy.Definition["max-length"]; got != want {
			t.Errorf("the target's policy has max-length %d, want %d", got, want)
		}
	}
	restore := restoreBlock(namedFirst, lateTriggers, `on_conflict = "overwrite"`, `on_nonempty_queue = "append"`)
	s.configure(late(1, "a"), restore)

	s.plan("-out=saved").succeeds()
	s.shows("policies 1", "planned_overwrites = {}")
	setLimit(99)
	s.apply("saved").fails(theRestore, "planned_overwrites", "low")
	hasLimit(99)

	s.plan("-out=saved").succeeds()
	s.shows(`planned_overwrites = { + "policy \"low\"`)
	s.apply("saved").succeeds()
	hasLimit(10)

	// A later change on the target is no diff, and stops no resource from taking over the restore.
	setLimit(77)
	s.plansNothing()
	s.configure(late(2, "a"), restore)
	s.apply().plans("replace " + theRestore).warns("restore does not run again")
	s.loseState()
	s.apply().succeeds().warns("Restore adopted")
	hasLimit(77)
	s.targetHolds("orders", 3)
}

func TestSettingsThatAreUnknownAtPlanAreRecordedAtApply(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraform)
	s.fill("orders", testbed.Classic, 3)
	s.takeBackup()
	management := s.target.Broker.ManagementURL()
	s.configure(block(`resource "terraform_data" "later"`, fmt.Sprintf("input = { path = %q, url = %q }", s.storage, management)),
		block(`provider "rabbitmqbackup"`, "storage = { path = terraform_data.later.output.path }",
			"target_broker = { management_url = terraform_data.later.output.url }"),
		block(`resource "rabbitmqbackup_prune" "it"`, `backup_ids = ["gone"]`), restoreBlock(namedFirst, `on_conflict = "overwrite"`))
	s.apply().succeeds()
	s.has("rabbitmqbackup_prune.it", fmt.Sprintf(`{"planned_storage": %q}`, s.storage))
	s.has(theRestore, fmt.Sprintf(`{"planned_management_url": %q, "planned_stream_port": null, "planned_overwrites": {}}`, management))
	s.plansNothing()
}
