package backup_test

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAForcedReadOfAQueueWithNoDeliveriesToSpareLosesNothing(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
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
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		for name, setUp := range map[string]func(*testing.T, *fixture){
			"at the head": func(t *testing.T, f *fixture) {
				f.Publish(t, "events", "order.new", 1, testbed.Numbered(0, 0))
				f.wear(t, "q", 1, 5, func(int) bool { return true })
				f.Publish(t, "events", "order.new", 9, testbed.Numbered(1, 0))
			},
			"further in": func(t *testing.T, f *fixture) {
				f.Publish(t, "events", "order.new", 6, testbed.Numbered(0, 0))
				f.wear(t, "q", 6, 5, func(number int) bool { return number == 5 })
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
				wantWords(t, strings.Join(m.Warnings, "\n"), "last delivery")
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

func TestAMessageKnownToBeOnItsLastDeliveryIsLeftAloneByAUserWhoCannotSaveIt(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := limitedToTwenty(t, b)
		f.Fill(t, "q", 3)
		f.wear(t, "q", 3, 19, func(number int) bool { return number == 2 })
		administrator := *f.job.Source
		f.loginAs(f.User(t, testbed.Permissions{Configure: "^$", Write: "^$", Read: ".*"}, "management"))

		f.wantCaptured(t, f.backUp(t), "q", 3)
		wantUnread(t, f.backUp(t), "q", "last delivery", "write permission")

		f.job.Source = &administrator
		if got := entryOf(t, f.backUp(t), "q"); got.RepublishedMessages != 1 {
			t.Errorf("with write permission, got %+v", got)
		}
		f.wantAllOf(t, "q", 3)
	})
}

func TestNothingIsLostWhenEachBackupHasStorageOfItsOwn(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := limitedToTwenty(t, b)
		f.Fill(t, "q", 50)
		for range 23 {
			f.store = memory.New()
			f.wantCaptured(t, f.backUp(t), "q", 50)
		}
		f.DrainInOrder(t, "q", 50)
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
