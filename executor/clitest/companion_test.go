package clitest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAJournalIsPlannedHiddenAndRemoved(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	source.Bind(t, "orders", "amq.direct", "order")
	source.Declare(t, "unbound", testbed.Classic, nil)
	before := source.Definitions(t)
	journal := func(queues string) {
		s.write("journal.yaml", backupYAML+"backup: {stop_at_current_depth: false, journal: {queues: ["+queues+"]}}\n")
	}

	journal("typo")
	s.run("backup -c journal.yaml --dry-run", 2, `"typo" matches no`)
	journal(`"*"`)
	s.run("backup -c journal.yaml --dry-run", 1, "1 queue cannot be journaled", "only the default exchange feeds it",
		`policy "rabbitmq-backup.journal.<id>"`, `binding from "amq.direct"`)
	s.run("backup -c journal.yaml --dry-run -f json", 1, `"reason_code": "journal_no_binding"`, `"create": [`)
	s.run("journal-remove -c journal.yaml", 2, "no job has kept a journal")
	s.run("backup -c journal.yaml", 1, "only the default exchange feeds it")
	wantEqual(t, "the definitions after a refusal", source.Definitions(t), before)

	journal("orders")
	job := s.start("backup -c journal.yaml")
	s.awaitFiles("backups/first/manifest.json")
	id := s.read("backups/.journals/first")
	var companion string
	testbed.Eventually(t, func() error {
		var bindings []struct{ Destination string }
		source.Broker.API(t, http.MethodGet, testbed.Path("exchanges", source.Name, "rabbitmq-backup.journal."+id, "bindings", "source"), nil, &bindings)
		companion = bindings[0].Destination
		return wantConsumers(t, source, companion, 1)
	})
	s.run("journal-remove -c journal.yaml --discard-unstored", 1, "Stop the job first")

	const own = "rabbitmq-backup.journal"
	wantNoText(t, s.run("definitions-export -c backup.yaml", 0, "orders").stdout.String(), own)
	s.run("backup -c backup.yaml -b nightly", 0, "is complete", "2 queues")
	wantNoText(t, s.read("backups/nightly/manifest.json"), own)

	source.Publish(t, "amq.direct", "order", 1, testbed.Numbered(0, 16))
	testbed.Eventually(t, func() error {
		if listed := s.run("list -c journal.yaml", 0).stdout.String(); !strings.Contains(listed, "JOURNALED") {
			return errors.New(listed)
		}
		return nil
	})
	job.signal(syscall.SIGTERM)
	job.wait(0, "Journaled in this cycle: 1 message")
	journal(`"*"`)
	s.run("backup -c journal.yaml --dry-run", 0, "the job would start", "only the default exchange feeds it")
	testbed.Eventually(t, func() error { return wantConsumers(t, source, companion, 0) })
	source.Publish(t, "amq.direct", "order", 2, testbed.Numbered(0, 16))
	s.run("journal-remove -c journal.yaml", 1, "2 messages arrived since the job stopped", "--discard-unstored")
	s.run("journal-remove -c backup.yaml --dry-run --discard-unstored -f json --journal-id "+id, 0, companion, `"removed": false`)
	s.run("journal-remove -c journal.yaml --discard-unstored", 0, "is removed", "Discarded")
	wantEqual(t, "the definitions after the removal", source.Definitions(t), before)
	source.WaitDepth(t, "orders", 3)
	s.run("journal-remove -c journal.yaml", 0, "has nothing")

	source.Declare(t, "rabbitmq-backup.journal.0123456789ab.left", testbed.Classic, nil)
	source.Declare(t, "parked", testbed.Quorum, nil)
	s.run("backup -c journal.yaml --dry-run", 0, `exchange "rabbitmq-backup.ledger"`, `to queue "parked"`)
	s.run("backup -c backup.yaml -b counted", 0)
	s.run("journal-remove -c journal.yaml", 0, "Stays on the broker", "--journal-id 0123456789ab", `exchange "rabbitmq-backup.ledger"`)
}

func wantConsumers(t *testing.T, v *testbed.VHost, queue string, want int) error {
	t.Helper()
	state, err := v.Channel(t).QueueDeclarePassive(queue, false, false, false, false, nil)
	if err == nil && state.Consumers != want {
		err = fmt.Errorf("queue %q has %d consumers, want %d", queue, state.Consumers, want)
	}
	return err
}
