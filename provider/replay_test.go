package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestNothingRunsAgainByAccident(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 10)
		s.configure(backupBlock(`force_queues = ["a*", "b*"]`), restoreBlock(fromBackup))
		s.apply().succeeds()
		id, report, before := s.text(theBackup, "id"), s.text(theRestore, "report_json"), s.files()

		// The messages are consumed, the passwords rotated, and the brokers out of reach.
		s.source.DrainInOrder(t, "orders", 10)
		s.target.DrainInOrder(t, "orders", 10)
		nowhere := testbed.FreePort(t)
		for _, role := range []string{"SOURCE", "TARGET"} {
			s.set(role+"_AMQP_URL", testbed.URL("amqp", testbed.Username, "rotated", nowhere, "/"))
			s.set(role+"_MANAGEMENT_URL", "http://"+testbed.Addr(nowhere))
			s.set(role+"_MANAGEMENT_PASSWORD", "rotated")
		}
		s.plan().plans().warns("another broker", testbed.Addr(s.target.Broker.AMQPPort), testbed.Addr(nowhere))

		// Tuning changes, and the same job is spelt differently.
		tuned := backupBlock(`force_queues = ["b*", "a*"]`, fmt.Sprintf("backup_id = %q", id), `include_definitions = true`, `labels = {}`,
			`max_concurrent_queues = 1`, `compression = "lz4"`, `timeouts = { create = "1h" }`) +
			restoreBlock(fromBackup, `publish_mode = "exchange"`, `queues = { include = [] }`,
				`max_concurrent_queues = 1`, `rate_limit_messages_per_sec = 5`, `timeouts = { create = "1h" }`)
		s.configure(tuned)
		s.apply().plans("update "+theBackup, "update "+theRestore).warns("does not run again")
		if diff := cmp.Diff(before, s.files()); diff != "" || report != s.text(theRestore, "report_json") {
			t.Errorf("an update changed the report or storage:\n%s", diff)
		}

		// The backup expires.
		s.must(os.RemoveAll(filepath.Join(s.storage, id)))
		s.apply().plans().warns("The stored backup is missing")
		s.has(theBackup, fmt.Sprintf(`{"status": "missing", "manifest_checksum": %q}`, checksumOf(before[id+"/manifest.json"])))
		s.stores()
		s.targetHolds("orders", 0)
	}, terraformRemote, oldTerraform, openTofuRemote)
}

func TestLostStateAdoptsBothJobsOnAnotherMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraformRemote)
	s.fill("orders", testbed.Classic, 10)
	s.configure(backupBlock(namedFirst), restoreBlock(fromBackup))
	s.apply().succeeds()
	s.target.DrainInOrder(t, "orders", 10)
	s.source.Fill(t, "orders", 1)

	s.loseState()
	s.moveMachine()
	s.apply().succeeds().warns("Backup adopted").warns("Restore adopted")
	s.has(theBackup, `{"total_messages": 10}`)
	s.has(theRestore, `{"restored_messages": 10}`)
	s.targetHolds("orders", 0)

	s.apply("-destroy").succeeds()
	s.stores("first")
	for path := range s.files() {
		if strings.HasPrefix(path, ".checkpoints/") {
			t.Errorf("destroy left %s", path)
		}
	}
}

func TestAnotherClustersBackupIsNotAdopted(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.takeBackup()
	s.connect("SOURCE", testbed.Target(t).NamedVHost(t, s.source.Name))
	s.plan().fails(`"first" is taken`, "of cluster", "at backup_id =")

	s.set("SOURCE_MANAGEMENT_URL", "http://"+testbed.Addr(testbed.FreePort(t)))
	s.plan().succeeds().warns("Backup adopted")
}

func TestTriggersTakeABackupUnderANewID(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofu)
	s.fill("orders", testbed.Classic, 3)
	s.configure(backupBlock(namedFirst))
	s.apply().succeeds()

	s.configure(backupBlock(namedFirst, `triggers = { run = 2 }`))
	s.plan().fails(`"first" is taken`, "another backup_id", "at backup_id =")

	s.source.Fill(t, "orders", 1)
	s.configure(backupBlock(`triggers = { run = 2 }`))
	s.apply().plans("replace "+theBackup).warns("will read", "4 ready")
	s.has(theBackup, `{"total_messages": 4}`)
	s.stores(s.text(theBackup, "id"), "first")
}

func TestAChangedManifestShowsAndStopsAPinnedRestore(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fill("orders", testbed.Classic, 3)
	s.configure(backupBlock(namedFirst))
	s.apply().succeeds()
	path, manifest := filepath.Join(s.storage, "first", "manifest.json"), s.files()["first/manifest.json"]
	recorded := func(status string) string {
		return fmt.Sprintf(`{"status": %q, "manifest_checksum": %q, "total_messages": 3}`, status, checksumOf(manifest))
	}

	s.must(os.WriteFile(path, []byte(manifest+" "), 0o600))
	s.configure(backupBlock(namedFirst), block(`data "rabbitmqbackup_validation" "it"`, fromBackup))
	s.apply().plans().warns("The stored backup is changed")
	s.has(theBackup, recorded("changed"))
	s.has("data.rabbitmqbackup_validation.it", `{"valid": false}`)

	s.configure(backupBlock(namedFirst), restoreBlock(fromBackup))
	s.apply().fails("Restore refused", "checksum mismatch")

	// A manifest that cannot be fetched, like one in an archive tier, fails no plan.
	s.must(os.Truncate(path, 1<<28))
	s.configure(backupBlock(namedFirst))
	s.plan().plans().warns("Backup not refreshed")

	s.must(os.WriteFile(path, []byte(manifest), 0o600))
	s.configure(backupBlock(namedFirst), restoreBlock(fromBackup))
	s.apply().plans("create " + theRestore)
	s.has(theBackup, recorded("complete"))
	s.targetHolds("orders", 3)
}
