package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const lateTriggers = "triggers = { value = terraform_data.late.output }"

// late makes a value that is unknown in the first plan of each generation.
func late(generation int, value string) string {
	return block(`resource "terraform_data" "late"`, fmt.Sprintf("triggers_replace = %d", generation), fmt.Sprintf("input = %q", value))
}

func TestAnUnknownValueThatIsUnchangedRunsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		resources := backupBlock(lateTriggers, "delete_on_destroy = true") + restoreBlock(fromBackup)
		s.configure(late(1, "a"), resources)
		s.apply().succeeds()
		first, report := s.text(theBackup, "id"), s.text(theRestore, "report_json")
		s.target.DrainInOrder(t, "orders", 3)

		// Not even a checkpoint is left to prevent a replay.
		s.moveMachine()
		s.must(os.RemoveAll(filepath.Join(s.storage, ".checkpoints")))
		s.configure(late(2, "a"), resources)
		s.apply().plans("replace "+theBackup, "replace "+theRestore).warns("backup does not run again").warns("restore does not run again")
		s.stores(first)
		s.targetHolds("orders", 0)
		if s.text(theBackup, "id") != first || s.text(theRestore, "report_json") != report {
			t.Error("the results in the state changed")
		}

		s.source.Publish(t, "", "orders", 1, testbed.Numbered(3, 0))
		s.configure(late(3, "b"), resources)
		s.apply().succeeds()
		s.stores(s.text(theBackup, "id"))
		s.target.DrainInOrder(t, "orders", 4)
	}, terraform, oldTerraformRemote, openTofu)
}

func TestAnUnknownIDDeletesNoBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.fill("orders", testbed.Classic, 3)
	configure := func(generation int, id string, lines ...string) {
		s.configure(late(generation, id), backupBlock(append(lines, "backup_id = terraform_data.late.output", "delete_on_destroy = true")...))
	}
	configure(1, "first")
	s.apply().succeeds()
	s.source.Fill(t, "orders", 1)

	configure(2, "first")
	s.apply().succeeds().warns("id is free will be checked").warns("does not run again")
	s.has(theBackup, `{"total_messages": 3}`)

	configure(3, "first", `labels = { another = "job" }`)
	s.apply().fails(`"first" is taken`).warns("not deleted", "replacement failed")
	s.stores("first")
}

func TestARestoreIsNotReplayedUnderAnotherName(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		backup := backupBlock(namedFirst, "delete_on_destroy = true")
		s.configure(backup, restoreBlock(fromBackup))
		s.apply().succeeds()
		s.target.DrainInOrder(t, "orders", 3)

		renamed := block(`resource "rabbitmqbackup_restore" "renamed"`, namedFirst)
		s.configure(backup, renamed)
		s.plan().fails("destroyed and created", "moved block")
		s.configure(block(`resource "rabbitmqbackup_backup" "renamed"`, namedFirst, "queues = { vhosts = [VHOST] }"))
		s.plan().fails("destroyed and created", "moved block")
		s.configure(backup, renamed, block("moved", "from = "+theRestore, "to = rabbitmqbackup_restore.renamed"))
		s.plan().succeeds()

		s.must(os.CopyFS(filepath.Join(s.storage, "copy"), os.DirFS(filepath.Join(s.storage, "first"))))
		s.configure(backup, restoreBlock(`backup_id = "copy"`))
		s.apply().plans("replace " + theRestore).warns("Restore adopted")
		s.targetHolds("orders", 0)
	}, terraform, oldTerraform)
}

func TestCreateBeforeDestroyKeepsAnAdoptedCheckpoint(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofu)
	s.fill("orders", testbed.Classic, 3)
	resources := backupBlock(namedFirst) + restoreBlock(fromBackup, lateTriggers, block("lifecycle", "create_before_destroy = true"))
	s.configure(late(1, "a"), resources)
	s.apply().succeeds()
	s.target.DrainInOrder(t, "orders", 3)
	for _, generation := range []int{2, 3} {
		s.configure(late(generation, "a"), resources)
		s.apply().succeeds().warns("Restore adopted")
	}
	s.targetHolds("orders", 0)
}

func TestATaintedResourceDoesWhatItsPlanSays(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		s.configure(backupBlock(namedFirst, "delete_on_destroy = true"), restoreBlock(fromBackup))
		s.apply().succeeds()
		s.target.DrainInOrder(t, "orders", 3)
		s.source.Fill(t, "orders", 1)

		s.MustRun(t, "taint", theRestore)
		s.apply().plans("replace " + theRestore).warns("Restore adopted")
		s.MustRun(t, "taint", theBackup)
		s.apply().succeeds().warns("Backup adopted")
		s.has(theBackup, `{"total_messages": 3}`)
		s.targetHolds("orders", 0)

		s.apply("-replace=" + theBackup).succeeds()
		s.targetHolds("orders", 4)
	}, terraform, oldTerraform)
}

func TestARestoreRunsAgainWhenItsTriggersGoBack(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		// Nothing but an unknown value tells the two restores apart. The second never changes.
		apply := func(generation int, value string) run {
			s.configure(late(generation, value+"x"), backupBlock(namedFirst), restoreBlock(fromBackup, "count = 2", `on_nonempty_queue = "append"`,
				"triggers = { value = substr(terraform_data.late.output, count.index, 1) }"))
			return s.apply("-parallelism=1").succeeds()
		}
		for i, value := range []string{"a", "b", "a"} {
			apply(i, value)
			s.targetHolds("orders", 6+3*i)
		}

		// Both that are current still have their checkpoints.
		s.loseState()
		apply(3, "a").warns("Restore adopted")
		s.targetHolds("orders", 12)
	}, oldTerraform, openTofu)
}

func TestNoOtherResourceDeletesAReplacedBackup(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 3)
		backup := backupBlock(lateTriggers, "delete_on_destroy = true")
		s.configure(late(1, "a"), backup)
		s.apply().succeeds()
		first := s.text(theBackup, "id")

		added := func(lines ...string) string {
			return block(`resource "rabbitmqbackup_backup" "added"`,
				append(lines, "queues = { vhosts = [VHOST] }", `triggers = { value = "not ${terraform_data.late.output}" }`)...)
		}
		s.configure(late(2, "a"), backup, added())
		s.apply().fails("cannot be told apart", first, "labels")
		s.stores(first)

		s.configure(late(2, "a"), backup, added(`backup_id = "second"`, "labels = { value = terraform_data.late.output }"))
		s.apply().succeeds().warns("backup does not run again")
		s.stores(first, "second")
	}, terraform, oldTerraform)
}
