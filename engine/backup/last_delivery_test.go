package backup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAForcedReadOfAQueueWithNoDeliveriesToSpareLosesNothing(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 0})
		f.Fill(t, "q", 300)
		f.job.Backup.ForceQueues = []string{"q"}
		for range 2 {
			f.wantCaptured(t, f.backUp(t), "q", 300)
		}
		f.DrainInOrder(t, "q", 300)
	})
}

func TestAMessageOnItsLastDeliveryIsPublishedBack(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		for name, setUp := range map[string]func(*testing.T, *fixture){
			"at the head": func(t *testing.T, f *fixture) {
				f.Publish(t, "events", "order.new", 1, testbed.Numbered(0, 0))
				f.useDeliveries(t, "q", 1, 5, func(int) bool { return true })
				f.Publish(t, "events", "order.new", 9, testbed.Numbered(1, 0))
			},
			"further in": func(t *testing.T, f *fixture) {
				f.Publish(t, "events", "order.new", 6, testbed.Numbered(0, 0))
				f.useDeliveries(t, "q", 6, 5, func(number int) bool { return number == 5 })
				f.Publish(t, "events", "order.new", 4, testbed.Numbered(6, 0))
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, b)
				f.Exchange(t, "events", "fanout")
				f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 5})
				f.Declare(t, "sibling", testbed.Classic, nil)
				f.Bind(t, "q", "events", "")
				f.Bind(t, "sibling", "events", "")
				setUp(t, f)

				m := f.backUp(t)

				f.wantCaptured(t, m, "q", 10)
				if got := entryOf(t, m, "q").RepublishedMessages; got != 1 {
					t.Errorf("%d messages were published back, want 1", got)
				}
				wantWords(t, strings.Join(m.Effects(), "\n"), "last delivery")
				deliveries := f.Drain(t, "q", 10)
				wantSequence(t, "the source, sorted,", slices.Sorted(slices.Values(testbed.Numbers(deliveries))), sequence(10))
				if last := deliveries[9]; last.RoutingKey != "order.new" || last.Redelivered || len(last.Headers) > 0 {
					t.Errorf("the copy has key %q and headers %v, redelivered: %v", last.RoutingKey, last.Headers, last.Redelivered)
				}
				f.DrainInOrder(t, "sibling", 10)
			})
		}
	})
}

// onLastDelivery fills a queue with messages that the next counted return drops.
func onLastDelivery(t *testing.T, b *testbed.Broker, depth int, args amqp.Table) *fixture {
	t.Helper()
	const limit = 4
	f := newFixture(t, b)
	args["x-delivery-limit"] = limit
	f.Declare(t, "q", testbed.Quorum, args)
	f.Fill(t, "q", depth)
	f.useDeliveries(t, "q", depth, limit, func(int) bool { return true })
	return f
}

func TestALimitedQueueIsReadOnlyByAUserWhoCouldPutAMessageBack(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := onLastDelivery(t, b, 100, amqp.Table{})
		for _, c := range []struct {
			grants testbed.Permissions
			want   reason.Code
		}{
			{readOnly, reason.NoLock},
			{testbed.Permissions{Configure: ownNames, Write: `^amq\.default$`, Read: ".*"}, reason.NoRescue},
			{testbed.Permissions{Configure: ownNames, Write: ownNames, Read: ".*"}, reason.NoRescue},
			{testbed.Permissions{Configure: ownNames, Write: ".*", Read: "^q$"}, reason.NoRescue},
		} {
			f.loginAs(f.User(t, c.grants, "management"))
			refused, m := f.plan(t).Refused(), f.backUp(t)
			wantShort(t, m, "q", c.want)
			wantUnread(t, m, "q", `permission on ^rabbitmq-backup\.`)
			if len(refused) != 1 || refused[0].ReasonCode != c.want {
				t.Errorf("with %+v the plan refuses %+v", c.grants, refused)
			}
		}

		f.loginAs(f.User(t, testbed.Permissions{Configure: ownNames, Write: ownNames + "|^q$", Read: ownNames + "|^q$"}, "management"))
		m := f.backUp(t)
		wantEffect(t, m, "q", reason.Republished)
		if entry := entryOf(t, m, "q"); m.Status != manifest.Complete || entry.MessageCount != 100 || entry.RepublishedMessages != 100 {
			t.Errorf("with the grants, the backup is %s and the queue %+v", m.Status, entry)
		}
		f.wantAllOf(t, "q", 100)
	})
}

func TestAFullQueueThatRejectsPublishesTakesItsLastDeliveriesBack(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := onLastDelivery(t, b, 100, amqp.Table{})
		f.Policy(t, "full", "^q$", map[string]any{"max-length": 100, "overflow": "reject-publish"})
		f.Publish(t, "", "q", 1, testbed.Numbered(100, 0)) // A quorum queue refuses only once it is past its limit.

		if m := f.backUp(t); m.Status != manifest.Complete || m.TotalMessages != 101 {
			t.Errorf("the backup is %s with %d messages", m.Status, m.TotalMessages)
		}
		left := testbed.Numbers(f.Drain(t, "q", f.Depth(t, "q")))
		wantSequence(t, "the source, sorted,", slices.Sorted(slices.Values(left)), sequence(101))
	})
}

// Such a queue refuses the first copies, and takes later ones as the read empties it.
func TestAQueuePastItsLengthLimitGetsEachCopyOnce(t *testing.T) {
	t.Parallel()
	const queues, depth, onLast, limit = 12, 25, 5, 4
	f := newFixture(t, testbed.Source(t))
	for i := range queues {
		name := fmt.Sprint("q", i)
		f.Declare(t, name, testbed.Quorum, amqp.Table{"x-delivery-limit": limit})
		f.Fill(t, name, depth)
		f.useDeliveries(t, name, depth, limit, func(number int) bool { return number < onLast })
	}
	f.Policy(t, "full", ".*", map[string]any{"max-length": depth - onLast, "overflow": "reject-publish"})

	m := f.backUp(t)

	for _, entry := range m.Queues {
		if entry.MessageCount != depth || entry.RepublishedMessages != onLast {
			t.Errorf("%q has %d messages, of which %d were published back", entry.Name, entry.MessageCount, entry.RepublishedMessages)
		}
		f.WaitDepth(t, entry.Name, depth)
		wantSequence(t, entry.Name+", sorted,", slices.Sorted(slices.Values(testbed.Numbers(f.Drain(t, entry.Name, depth)))), sequence(depth))
	}
}

func TestADroppedMessageFailsTheJobAndIsInItsBackup(t *testing.T) {
	t.Parallel()
	f := onLastDelivery(t, testbed.Legacy(t), 10, amqp.Table{})
	f.loginAs(f.User(t, testbed.Permissions{Configure: ownNames, Write: "^$", Read: ".*"}, "management"))
	f.job.BackupID, f.job.Backup.ForceQueues = "forced", []string{"q"}

	_, err := f.try(t.Context())

	wantWords(t, fmt.Sprint(err), "the source lost messages", "10 messages", `Backup "forced" is finished`)
	m := f.open(t, "forced").Manifest
	wantEffect(t, m, "q", reason.MessagesDropped)
	wantSequence(t, "the backup, sorted,", slices.Sorted(slices.Values(f.stored(t, m, "q"))), sequence(10))
}

func TestMessagesPastALimitThatIsPutBackAreKept(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "q", testbed.Quorum, nil)
		if b.AtLeast(4, 0) {
			f.Policy(t, "limit", "^q$", map[string]any{"delivery-limit": -1})
		}
		f.Fill(t, "q", 100)
		if complete, _ := f.completeRuns(t, 22, nil); complete != 22 {
			t.Fatalf("with no limit, %d of 22 backups were complete", complete)
		}
		f.Policy(t, "limit", "^q$", map[string]any{"delivery-limit": 20})

		wantShort(t, f.backUp(t), "q", reason.LimitHalfUsed)
		// With the ledger gone, only the read itself can see the counts.
		must(t, f.Channel(t).ExchangeDelete(broker.LedgerExchange, false, false))
		for range 2 {
			f.wantCaptured(t, f.backUp(t), "q", 100)
		}
		f.DrainInOrder(t, "q", 100)
	})
}

func TestAPublishersOwnDeliveryCountIsNotBelieved(t *testing.T) {
	t.Parallel()
	f := limitedToTwenty(t, testbed.Source(t))
	f.Publish(t, "", "q", 3, func(i int) amqp.Publishing {
		return amqp.Publishing{Body: testbed.Body(i, 0), Headers: amqp.Table{"x-delivery-count": 99}}
	})
	if complete, last := f.completeRuns(t, 2, nil); complete != 2 || entryOf(t, last, "q").RepublishedMessages != 0 {
		t.Errorf("%d backups were complete, the last with %+v", complete, last.Queues)
	}
}
