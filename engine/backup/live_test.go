package backup_test

import (
	"context"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestTheApplicationGetsEveryMessageWhileBackupsRun(t *testing.T) {
	t.Parallel()
	const backlog, batch = 3000, 20
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", backlog)
		publishing, consuming := f.Channel(t), f.Channel(t)
		must(t, consuming.Qos(batch, 0, false))
		deliveries, err := consuming.Consume("q", "", false, false, false, false, nil)
		must(t, err)

		traffic, stop := context.WithCancel(t.Context())
		defer stop()
		published := backlog
		var received []int
		var app errgroup.Group
		app.Go(func() error {
			for ; traffic.Err() == nil; published += batch {
				if err := testbed.Publish(t.Context(), publishing, "", "q", batch, testbed.Numbered(published, 0)); err != nil {
					return err
				}
				for range batch {
					d := <-deliveries
					received = append(received, testbed.Number(d.Body))
					if err := d.Ack(false); err != nil {
						return err
					}
				}
			}
			return nil
		})

		for range 3 {
			m := f.backUp(t)
			numbers := f.stored(t, m, "q")
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(numbers)))); m.Status != manifest.Complete || distinct != len(numbers) || distinct < backlog/2 {
				t.Errorf("the backup is %s with %d messages, %d distinct", m.Status, len(numbers), distinct)
			}
		}
		stop()
		must(t, app.Wait())
		for len(received) < published {
			d := next(t, deliveries)
			received = append(received, testbed.Number(d.Body))
			must(t, d.Ack(false))
		}
		wantSequence(t, "what the application got, sorted,", slices.Sorted(slices.Values(received)), sequence(published))
	})
}

func TestAQueueThatGoesDuringTheReadDoesNotHangIt(t *testing.T) {
	t.Parallel()
	const depth = 2000
	for fate, act := range map[string]func(*amqp.Channel) (int, error){
		"purged":  func(ch *amqp.Channel) (int, error) { return ch.QueuePurge("q", false) },
		"deleted": func(ch *amqp.Channel) (int, error) { return ch.QueueDelete("q", false, false, false) },
	} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
				f.Declare(t, "q", queueType, nil)
				// More than sockets and windows hold, so that the read cannot have it all yet.
				size := 0
				if queueType == testbed.Classic {
					size = 20_000
				}
				f.Publish(t, "", "q", depth, testbed.Numbered(0, size))
				ch := f.Channel(t)
				f.whileHeld(func() {
					if _, err := act(ch); err != nil {
						t.Error(err)
					}
				})

				m := f.backUp(t)

				entry := entryOf(t, m, "q")
				if m.Status != manifest.Complete || entry.MessageCount >= depth || (fate == "deleted") != (entry.Status == manifest.Skipped) {
					t.Fatalf("the backup is %s, and the queue %s with %d messages: %s", m.Status, entry.Status, entry.MessageCount, entry.Reason)
				}
				if fate == "purged" {
					f.wantCaptured(t, m, "q", int(entry.MessageCount))
					f.DrainInOrder(t, "q", int(entry.MessageCount))
				}
			})
		})
	}
}

func TestMessagesAreBackBeforeStorageHasTakenOneSegment(t *testing.T) {
	t.Parallel()
	const depth = 2000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Publish(t, "", "q", depth, testbed.Numbered(0, 2000))
		f.job.Backup.SegmentMaxBytes = 20_000
		held, storageWakes := make(chan struct{}, 1), make(chan struct{})
		f.whileHeld(func() { held <- struct{}{} })
		f.store = hookedStore{Store: f.store, beforeCreate: func(ctx context.Context, _ string) error {
			select {
			case <-storageWakes:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}}
		finish := f.start(t.Context(), t)

		next(t, held)
		f.WaitDepth(t, "q", depth)
		f.DrainInOrder(t, "q", depth)
		close(storageWakes)

		f.wantCaptured(t, finish(), "q", depth)
	})
}
