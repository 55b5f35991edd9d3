package provider_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestBackupPlanTakesNoMessageAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraform)
	s.fill("orders", testbed.Quorum, 5)
	for i := range 24 {
		s.source.Declare(t, fmt.Sprint("spare-", i), testbed.Classic, nil)
	}

	s.configure(block(`resource "rabbitmqbackup_backup" "it"`, `queues = { vhosts = [VHOST], include = ["ordres"] }`))
	s.plan().fails("queues.include", `"ordres"`, `"orders"`, "at queues =")

	s.configure(backupBlock(namedFirst))
	s.plan().plans("create "+theBackup).warns("will read", `"orders"`, "5 ready", "and 5 more")
	if files := s.files(); len(files) > 0 {
		t.Errorf("the plan wrote %v", files)
	}
	for _, delivery := range s.source.Drain(t, "orders", 5) {
		if delivery.Redelivered {
			t.Errorf("the plan took message %s", delivery.Body)
		}
	}
}

func TestRestorePlanRefusesWhatWouldFail(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	for _, queue := range []string{"orders", "mail", "audit"} {
		s.fill(queue, testbed.Classic, 5)
	}
	s.takeBackup()
	s.target = testbed.Target(t).NamedVHost(t, s.source.Name)
	s.target.Declare(t, "orders", testbed.Quorum, nil)
	s.target.Declare(t, "mail", testbed.Classic, nil)
	s.target.Fill(t, "mail", 1)
	s.must(os.Remove(s.glob("first/queues/*/audit/*")[0]))
	before, definitions := s.files(), s.target.Definitions(t)

	s.configure(restoreBlock(namedFirst, `on_nonempty_queue = "fail"`),
		block(`resource "rabbitmqbackup_restore" "misspelt"`, namedFirst, `queues = { include = ["ordres"] }`),
		block(`resource "rabbitmqbackup_restore" "absent"`, `backup_id = "frist"`))
	s.plan().
		fails(`queue "orders"`, "quorum", "on_conflict").
		fails(`queue "mail"`, "not empty", "at on_nonempty_queue =").
		fails("audit/segment-0001", "is missing").
		fails(`"ordres"`, `"orders"`, "at queues =").
		fails("no such backup", `"first"`, "at backup_id =")

	s.configure(block(`data "rabbitmqbackup_restore_plan" "it"`), block(`data "rabbitmqbackup_validation" "it"`),
		block(`output "problems"`, `value = [length(data.rabbitmqbackup_restore_plan.it.problems), length(data.rabbitmqbackup_validation.it.problems)]`))
	s.apply().succeeds()
	s.has("data.rabbitmqbackup_restore_plan.it", `{"backup_id": "first", "restorable": false}`)
	s.has("data.rabbitmqbackup_validation.it", `{"backup_id": "first", "valid": false}`)
	s.outputs("problems", `[3, 1]`)

	if diff := cmp.Diff(before, s.files()) + cmp.Diff(definitions, s.target.Definitions(t)); diff != "" {
		t.Errorf("planning changed storage or the target:\n%s", diff)
	}
	s.targetHolds("mail", 1)
}

func TestAReplacementIsPlannedLikeANewRestore(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.source.Declare(t, "orders", testbed.Classic, map[string]any{"x-message-ttl": 3_600_000})
		s.source.Fill(t, "orders", 5)
		s.configure(backupBlock(), restoreBlock(fromBackup))
		s.apply().succeeds()

		s.plan("-replace="+theRestore).fails(`queue "orders"`, "not empty")
		s.configure(backupBlock(), restoreBlock(fromBackup, `triggers = { drill = 2 }`))
		s.plan().fails(`queue "orders"`, "not empty")

		s.target.DrainInOrder(t, "orders", 5)
		s.apply().plans("replace "+theRestore).warns("About this restore", "TTL")
		s.target.DrainInOrder(t, "orders", 5)

		// The destroy half forgets the checkpoint, or this would be adopted.
		s.apply("-replace=" + theRestore).plans("replace " + theRestore)
		s.target.DrainInOrder(t, "orders", 5)
	}, terraform, oldTerraformRemote, openTofu)
}

func TestASavedPlanIsCheckedAgainstAChangedTarget(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofuRemote)
	s.fill("orders", testbed.Classic, 5)
	s.takeBackup()
	s.target = testbed.Target(t).NamedVHost(t, s.source.Name)

	s.configure(restoreBlock(namedFirst))
	s.plan("-out=strict").succeeds()
	s.configure(restoreBlock(namedFirst, `on_nonempty_queue = "append"`))
	s.plan("-out=lenient").succeeds()
	s.target.Declare(t, "orders", testbed.Classic, nil)
	s.target.Fill(t, "orders", 2)

	s.apply("strict").fails("Restore refused", "not empty")
	s.targetHolds("orders", 2)
	s.loseState() // The refusal has written an empty one, which makes the other plan stale.
	s.apply("lenient").succeeds()
	s.targetHolds("orders", 7)
}

func TestOneApplyIntoABrokerUnknownAtPlan(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Quorum, 20)
		// Unknown is not unset: the address in the environment must not stand in.
		decoy, door := proxy.New(t, s.target.Broker.AMQPPort), proxy.New(t, s.target.Broker.AMQPPort)
		s.set("TARGET_AMQP_URL", s.target.URLVia(decoy.Port()))
		s.takeBackup()

		s.configure(
			block(`resource "terraform_data" "broker"`, fmt.Sprintf("input = %q", s.target.URLVia(door.Port()))),
			block(`provider "rabbitmqbackup"`, `target_broker = { amqp_url = terraform_data.broker.output }`),
			backupBlock(`backup_id = "second"`), restoreBlock(fromBackup),
			block(`resource "rabbitmqbackup_restore" "earlier"`, namedFirst, `queue_mapping = { orders = "earlier" }`,
				"depends_on = ["+theRestore+"]"),
			block(`output "known"`, `value = rabbitmqbackup_restore.earlier.plan.total_messages`))
		s.plan("-out=saved").succeeds().warns("postponed", "target_broker.amqp_url").warns("postponed", "backup_id")
		var saved struct {
			Planned state `json:"planned_values"`
		}
		s.must(json.Unmarshal([]byte(s.MustRun(t, "show", "-json", "saved")), &saved))
		s.sameJSON("the plan of a backup that exists", "20", saved.Planned.Outputs["known"].Value)
		if door.Accepted() > 0 {
			t.Error("the plan dialled the broker")
		}

		s.apply("saved").succeeds()
		s.target.DrainInOrder(t, "orders", 20)
		s.target.DrainInOrder(t, "earlier", 20)
		if decoy.Accepted() > 0 {
			t.Error("the address in the environment was dialled")
		}
	}, terraformRemote, oldTerraform, openTofu)
}

func TestUnknownValuesAnywhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraform)
	s.fill("orders", testbed.Classic, 5)
	s.set("STORAGE_PATH", t.TempDir())
	configuration := func(generation int) string {
		return block(`resource "terraform_data" "later"`, fmt.Sprintf("triggers_replace = %d", generation), fmt.Sprintf(
			`input = { storage = { backend = "filesystem", path = %q }, name = "orders", count = 2, yes = true, time = "1h" }`, s.storage)) +
			block("locals", "later = terraform_data.later.output") +
			block(`provider "rabbitmqbackup"`, "storage = local.later.storage") +
			block(`resource "rabbitmqbackup_prune" "it"`, `backup_ids = ["old-${local.later.name}"]`) +
			block(`resource "rabbitmqbackup_backup" "it"`, `backup_id = "of-${local.later.name}"`,
				`queues = { vhosts = [VHOST], include = [local.later.name] }`, `labels = { queue = local.later.name }`,
				`compression_level = local.later.count`, `stop_at_current_depth = local.later.yes`) +
			block(`resource "rabbitmqbackup_backup" "fleeting"`, `backup_id = "fleeting"`, `queues = { vhosts = [VHOST] }`,
				`triggers = { name = local.later.name }`, "delete_on_destroy = true", "depends_on = ["+theBackup+"]") +
			restoreBlock(fromBackup, `queue_mapping = { (local.later.name) = "copy" }`, `max_concurrent_queues = local.later.count`,
				`triggers = { name = local.later.name }`, `timeouts = { create = local.later.time }`)
	}
	s.configure(configuration(1), block(`data "rabbitmqbackup_backups" "it"`))
	s.plan().fails("storage", "depends_on")

	s.configure(configuration(1))
	s.apply().succeeds().warns("postponed", "storage")
	s.stores("fleeting", "of-orders")
	s.target.DrainInOrder(t, "copy", 5)

	// Terraform must plan replacements, but the values turn out the same, and so nothing runs.
	s.source.Fill(t, "orders", 1)
	s.configure(configuration(2))
	s.apply().succeeds().warns("Backup not refreshed").warns("backup does not run again").warns("restore does not run again")
	s.has(theBackup, `{"total_messages": 5}`)
	s.has("rabbitmqbackup_backup.fleeting", `{"total_messages": 5}`)
	s.targetHolds("copy", 0)
}

func TestBackupPlanCountsAFreshStreamOrSaysNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofuRemote)
	s.set("SOURCE_STREAM_PORT", fmt.Sprint(s.source.Broker.StreamPort))
	s.configure(backupBlock(), block(`resource "rabbitmqbackup_backup" "over_amqp"`, "queues = { vhosts = [VHOST] }", "stream_enabled = false"))
	s.fill("events", testbed.Stream, 10_000)
	s.plan().succeeds().warns(`"it"`, `"events"`, "10000 ready").warns(`"over_amqp"`, `"events"`, "not counted")
}
