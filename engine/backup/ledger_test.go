package backup_test

import (
	"errors"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// ledgerNotes returns what the broker's ledger has for the queue "q".
func (f *fixture) ledgerNotes(t *testing.T) (notes []string) {
	t.Helper()
	var bindings []struct {
		Source string
		Key    string `json:"routing_key"`
	}
	f.Broker.API(t, http.MethodGet, testbed.Path("queues", f.Name, "q", "bindings"), nil, &bindings)
	for _, b := range bindings {
		if b.Source == broker.LedgerExchange {
			notes = append(notes, b.Key)
		}
	}
	return notes
}

func TestHalfTheLimitIsLeftWhereverBackupsAreStored(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		for _, depth := range []int{1, 50} {
			f := limitedToTwenty(t, b)
			f.Fill(t, "q", depth)
			complete, _ := f.completeRuns(t, 23, func() { f.store = memory.New() })
			f.wantHalfUsed(t, complete, 23, depth)
		}
	})
}

func TestADryRunLeavesNoLedgerAndABackupOneNote(t *testing.T) {
	t.Parallel()
	f := limitedToTwenty(t, testbed.Legacy(t))
	f.Fill(t, "q", 3)
	f.plan(t)
	if err := f.Broker.Call(t.Context(), http.MethodGet, testbed.Path("exchanges", f.Name, broker.LedgerExchange), nil, nil); err == nil {
		t.Error("the dry run declared the ledger")
	}
	f.completeRuns(t, 3, nil)
	if notes := f.ledgerNotes(t); len(notes) != 1 {
		t.Errorf("the ledger has %q", notes)
	}
}

func TestANoteThatCannotBeReadLeavesTheQueueUnread(t *testing.T) {
	t.Parallel()
	f := limitedToTwenty(t, testbed.Source(t))
	f.Fill(t, "q", 3)
	f.backUp(t)
	f.Bind(t, "q", broker.LedgerExchange, `{"v":2}`)
	m := f.backUp(t)
	wantShort(t, m, "q", reason.LimitUnknown)
	wantUnread(t, m, "q", "later release", broker.LedgerExchange)
}

func TestAReadThatTheSpoolCouldNotTakeCostsNoDelivery(t *testing.T) {
	t.Parallel()
	f := limitedToTwenty(t, testbed.Legacy(t))
	f.Publish(t, "", "q", 3, testbed.Numbered(0, 5000))
	// A read that fails leaves the size that it saw for the next.
	f.job.BackupID, f.job.Backup.SegmentMaxBytes = "b", 2000
	f.failAt(t, "segment")
	notes := f.ledgerNotes(t)
	wantWords(t, notes[0], `"mean_size":5000`)

	// No disk has room for messages of a petabyte.
	must(t, f.Broker.WithChannel(f.Name, func(ch *amqp.Channel) error { return ch.QueueUnbind("q", notes[0], broker.LedgerExchange, nil) }))
	f.Bind(t, "q", broker.LedgerExchange, `{"v":1,"returns":1,"messages":3,"highest":1,"depth":3,"acks":-1,"mean_size":1000000000000000}`)
	f.job.BackupID = ""
	_, last := f.completeRuns(t, 10, nil)

	wantShort(t, last, "q", reason.SpoolSpace)
	wantUnread(t, last, "q", "spool_dir")
	f.wantDeliveryCount(t, 3, 1)
}

func TestStorageThatTakesNothingCostsNoDelivery(t *testing.T) {
	t.Parallel()
	f := limitedToTwenty(t, testbed.Legacy(t))
	f.Fill(t, "q", 3)
	f.store = readOnlyStore{f.store}
	f.onEvent = func(e event.Event) {
		if e.Kind == event.Read {
			t.Error("a message was taken")
		}
	}
	if _, err := f.try(t.Context()); !errors.Is(err, storage.ErrDenied) {
		t.Errorf("got %v, want the store's refusal", err)
	}
	f.wantDeliveryCount(t, 3, 0)
}
