package clitest

import (
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAStoppedJournalGoesOnAndShowsItsGaps(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	source.Bind(t, "orders", "amq.direct", "orders")
	port := testbed.FreePort(t)
	s.export("PORT", port)
	s.write("backup.yaml", backupYAML+`backup: {stop_at_current_depth: false, journal: {queues: [orders]}}
metrics:
  port: ${PORT}
  bind_address: 127.0.0.1
`)
	page := "http://" + testbed.Addr(port) + "/metrics"
	sample := func(name string) string { return queueSample(name, source, "orders", "classic") }
	p := s.start("backup -c backup.yaml -b live")
	awaitPage(t, page, sample("journal_whole_until_timestamp_seconds"))
	source.Publish(t, "amq.direct", "orders", 5, testbed.Numbered(0, 0))
	awaitPage(t, page, sample("journal_messages_total")+"5\n")
	awaitPage(t, page, sample("journal_lag_messages")+"0\n")
	p.awaitLog("following streams")
	p.signal(syscall.SIGTERM)
	p.wait(0, "Backup live is complete")

	source.Bind(t, "orders", "amq.topic", "#")
	p = s.start("backup -c backup.yaml -b live")
	awaitPage(t, page, `reason="unbound"`)
	awaitPage(t, page, sample("journal_messages_total")+"0\n")
	// The new binding has the job wait for the counters, so this stop comes before the capture.
	p.awaitLog("counters have settled")
	p.signal(syscall.SIGTERM)
	p.wait(0, "Backup live.cycle-2 was stopped before it could be finished", "Gaps in the journal")
	s.run("describe -p backups -b live.cycle-2", 0, "running", "UNTIL", "Gaps in the journal", "(unbound)")
}
