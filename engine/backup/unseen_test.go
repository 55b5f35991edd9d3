package backup_test

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func wantUnseen(t *testing.T, m *manifest.Manifest, queue string, captured int64, cause reason.Code, unseen int64) {
	t.Helper()
	entry := entryOf(t, m, queue)
	if entry.MessageCount != captured || entry.UnseenMessages != unseen || !maps.Equal(entry.UnseenByCause, map[reason.Code]int64{cause: unseen}) {
		t.Errorf("%q has %d captured and %d unseen (%v), want %d and %d %s", queue, entry.MessageCount, entry.UnseenMessages, entry.UnseenByCause, captured, unseen, cause)
	}
}

func TestMessagesThatConsumersHoldAreCountedAtOnce(t *testing.T) {
	t.Parallel()
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for name, depth := range map[string]int{"some": 510, "all": 500} {
			f.Declare(t, name, queueType, nil)
			f.Fill(t, name, depth)
			f.Hold(t, name, 500)
		}
		m := f.backUp(t)
		wantUnseen(t, m, "some", 10, reason.WithConsumers, 500)
		wantUnseen(t, m, "all", 0, reason.WithConsumers, 500)
		if m.Status != manifest.Complete {
			t.Errorf("the backup is %s: %v", m.Status, m.Shortfalls())
		}
	})
}

func TestAResumedBackupCountsWhatConsumersHold(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Quorum, nil)
	f.Fill(t, "q", 30)
	f.Hold(t, "q", 20)
	f.job.BackupID = "nightly"
	// The first run ends with the queue stored, and before the queue's totals show the consumer.
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	api := proxy.NewManagement(t, f.Broker.ManagementPort)
	f.job.Source.ManagementURL = api.URL()
	f.onEvent = func(e event.Event) {
		if e.Kind == event.QueueFinished {
			api.SetRule(func(int, *http.Request) proxy.Fault {
				stop()
				return proxy.Pass
			})
		}
	}
	if _, err := f.try(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("the first run gave %v, want it stopped", err)
	}

	f.onEvent = nil
	wantUnseen(t, f.backUp(t), "q", 10, reason.WithConsumers, 20)
	wantWords(t, f.log.String(), "reusing the queue")
}

func TestAWorkerThatPollsIsTheApplicationAndABulkReaderIsNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	ch := f.Channel(t)
	for name, held := range map[string]int{"polled": 2, "bulk": 150} {
		f.Declare(t, name, testbed.Classic, nil)
		f.Fill(t, name, 200)
		for range held {
			_, _, err := ch.Get(name, false)
			must(t, err)
		}
	}
	m := f.backUp(t)
	wantUnseen(t, m, "polled", 198, reason.WithConsumers, 2)
	wantSequence(t, "polled", f.stored(t, m, "polled"), sequence(200)[2:])
	wantUnseen(t, m, "bulk", 50, reason.Unaccounted, 150)
	wantShort(t, m, "bulk", reason.Unaccounted)
}

func TestMessagesThatAQueueHasSetAsideMakeItPartial(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		queues := map[reason.Code]amqp.Table{
			// Its dead-letter exchange does not exist, so it keeps what is rejected.
			reason.DeadLettering: {"x-dead-letter-exchange": "nowhere", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"},
		}
		if b.ClusterAtLeast(4, 3) {
			queues[reason.Delayed] = amqp.Table{"x-delayed-retry-type": "failed", "x-delayed-retry-min": 600_000, "x-delayed-retry-max": 600_000}
		}
		for cause, args := range queues {
			f.Declare(t, string(cause), testbed.Quorum, args)
			f.Fill(t, string(cause), 3)
			held := f.Hold(t, string(cause), 3)
			for _, d := range held {
				must(t, d.Reject(cause == reason.Delayed))
			}
			must(t, held[0].Acknowledger.(*amqp.Channel).Cancel("worker", false))
			f.Fill(t, string(cause), 7)
		}

		m := f.backUp(t)

		for cause := range queues {
			wantShort(t, m, string(cause), cause)
			wantUnseen(t, m, string(cause), 7, cause, 3)
		}
	})
}

func TestMessagesOfHigherPriorityPushNoOlderOneOutOfTheBackup(t *testing.T) {
	t.Parallel()
	const old, urgent = 3000, 300
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		var args amqp.Table
		if queueType == testbed.Classic {
			args = amqp.Table{"x-max-priority": 9}
		}
		f.Declare(t, "q", queueType, args)
		ranked := func(first int, priority uint8) func(int) amqp.Publishing {
			// Large enough that a classic queue cannot have sent them all yet.
			return func(i int) amqp.Publishing {
				return amqp.Publishing{Body: testbed.Body(first+i, 10_000), Priority: priority}
			}
		}
		f.Publish(t, "", "q", old, ranked(0, 1))
		f.whileHeld(func() { f.Publish(t, "", "q", urgent, ranked(old, 9)) })

		m := f.backUp(t)

		numbers := slices.Sorted(slices.Values(f.stored(t, m, "q")))
		if m.Status != manifest.Complete || len(numbers) < old {
			t.Fatalf("the backup is %s with %d messages: %v", m.Status, len(numbers), m.Shortfalls())
		}
		wantSequence(t, "the backup, sorted,", numbers[:old], sequence(old))
		f.wantAllOf(t, "q", old+urgent)
	})
}

func TestAQueueWhoseOldMessagesCannotBeReachedIsPartial(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, amqp.Table{"x-max-priority": 9})
	f.Fill(t, "q", 100)
	// One request at a time, so that the flood is ahead of all but the first.
	f.job.Backup.RequeueStrategy, f.job.Backup.PrefetchCount = "get", 1
	// A read that outgrows its share of memory is begun again, and would then count the flood too.
	f.job.Backup.ForceQueues = []string{"q"}
	f.whileHeld(func() {
		f.Publish(t, "", "q", 11_000, func(i int) amqp.Publishing { return amqp.Publishing{Body: testbed.Body(100+i, 0), Priority: 9} })
	})
	wantShort(t, f.backUp(t), "q", reason.Overtaken)
}

func TestMessagesThatAConsumerReturnsPushNoOlderOneOutOfTheBackup(t *testing.T) {
	t.Parallel()
	const depth = 3000
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Publish(t, "", "q", depth, testbed.Numbered(0, 10_000))
		worker := f.Hold(t, "q", 100)[0].Acknowledger.(*amqp.Channel)
		f.whileHeld(func() { must(t, worker.Close()) })

		m := f.backUp(t)

		numbers := slices.DeleteFunc(f.stored(t, m, "q"), func(number int) bool { return number < 100 })
		wantSequence(t, "the backup, less what the consumer held,", numbers, sequence(depth)[100:])
	})
}

func TestOverlappingBackupsWithoutTheLockAreEachWholeOrPartial(t *testing.T) {
	t.Parallel()
	const depth = 3000
	for name, grants := range map[string]testbed.Permissions{"neither has it": readOnly, "the second has it": testbed.FullAccess} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
				f := newFixture(t, b)
				f.Declare(t, "q", testbed.Classic, nil)
				f.Fill(t, "q", depth)
				second := &fixture{VHost: f.VHost, job: f.job, store: f.store}
				second.job.Source = new(*f.job.Source)
				f.loginAs(f.User(t, readOnly, "management"))
				second.loginAs(f.User(t, grants, "management"))
				var inner *manifest.Manifest
				f.whileHeld(func() { inner = second.backUp(t) })

				outer := f.backUp(t)

				wantShort(t, inner, "q", reason.Unaccounted)
				if outer.Status == manifest.Complete {
					f.wantCaptured(t, outer, "q", depth)
				}
				f.onEvent = nil
				f.wantCaptured(t, f.backUp(t), "q", depth)
			})
		})
	}
}
