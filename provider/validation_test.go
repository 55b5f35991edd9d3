package provider_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestErrorsPointAtTheirAttribute(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newBareSite(t, v, t.TempDir())
		s.configure(
			block(`resource "rabbitmqbackup_backup" "it"`, `backup_id = "a/b"`, `compression = "gzip"`, "stop_at_current_depth = false",
				`queues = { types = ["lazy"] }`, `timeouts = { create = "soon" }`, `force_queues = [null]`),
			block(`resource "rabbitmqbackup_backup" "journaled"`, `journal = { queues = ["orders"] }`),
			restoreBlock(`backup_id = "latest"`, `manifest_checksum = "abc"`, `time_window_start = "yesterday"`, "max_concurrent_queues = -1"),
			block(`resource "rabbitmqbackup_restore" "unpinned"`, namedFirst, `manifest_checksum = ""`),
			block(`resource "rabbitmqbackup_prune" "it"`, `backup_ids = ["../up"]`),
			block(`data "rabbitmqbackup_manifest" "it"`, namedFirst, `labels = { a = "b" }`),
			block(`data "rabbitmqbackup_backups" "it"`, `status = "good"`, "keep_last = -1"))
		s.run("validate", "-json").
			fails("cannot name a folder", `at backup_id = "a/b"`).
			fails("zstd", "at compression =").
			fails("continuous", "executor", "at stop_at_current_depth =").
			fails("Remove journal here", "executor", "at journal =").
			fails("queues.types", "quorum", "at queues =").
			fails("timeouts.create", "at timeouts =").
			fails("null", "at force_queues =").
			fails("rabbitmqbackup_manifest", `at backup_id = "latest"`).
			fails("sha256:", "at manifest_checksum =").
			fails("any backup would be accepted", `at manifest_checksum = ""`).
			fails("RFC 3339", "at time_window_start =").
			fails("at max_concurrent_queues =").
			fails("at backup_ids =").
			fails("backup_id names one", "at labels =").
			fails("unfinished", "at status =").
			fails("negative", "keep_last")
	}, terraform, oldTerraform, openTofu)
}

func TestTheProviderBlockIsChecked(t *testing.T) {
	t.Parallel()
	s := newBareSite(t, oldTerraform, t.TempDir())
	resources := block(`resource "rabbitmqbackup_backup" "it"`) + restoreBlock(namedFirst)
	s.set("ENCRYPTION_RECIPIENT", "age1")
	s.configure(resources)
	s.plan().fails("no source_broker", "RABBITMQBACKUP_SOURCE_AMQP_URL").fails("no target_broker").
		warns(`did you mean "RABBITMQBACKUP_ENCRYPTION_RECIPIENTS"`)

	s.set("SOURCE_AMQP_URL", "http://user:hunter2@"+testbed.Host)
	s.set("TARGET_STREAM_PORT", "many")
	s.configure(resources, block(`provider "rabbitmqbackup"`, `storage = { backend = "memory" }`))
	refused := s.plan().
		fails(`storage.backend = "memory" keeps nothing`).
		fails("source_broker.amqp_url").
		fails("target_broker.stream_port", "whole number")
	checkNoSecret(t, "hunter2", map[string]string{"output": refused.output})
}

func TestBrokerFaultsGiveOneClearError(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofu)
	s.fill("orders", testbed.Classic, 3)
	s.configure(backupBlock())
	nowhere := testbed.FreePort(t)
	for url, want := range map[string]string{
		testbed.URL("amqp", testbed.Username, "hunter2", s.source.Broker.AMQPPort, s.source.Name): "password",
		testbed.URL("amqp", testbed.Username, "hunter2", nowhere, s.source.Name):                  testbed.Addr(nowhere),
	} {
		s.set("SOURCE_AMQP_URL", url)
		refused := s.apply().fails("Backup refused", want)
		if len(refused.diagnostics) != 1 {
			t.Errorf("more than one diagnostic:\n%v", refused)
		}
		checkNoSecret(t, "hunter2", map[string]string{"output": refused.output})
	}
	s.source.DrainInOrder(t, "orders", 3)
}
