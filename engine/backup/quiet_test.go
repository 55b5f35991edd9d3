package backup_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	streamamqp "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func lacksWords(err error, words ...string) error {
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			return errors.Join(fmt.Errorf("no %q in the error", word), err)
		}
	}
	return nil
}

func TestRequireQuietSeesWhatAnEqualDepthHides(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.job.Backup.RequireQuiet, f.job.BackupID = true, "cut-over"
		f.Declare(t, "full", testbed.Classic, amqp.Table{"x-max-length": 5})
		f.Declare(t, "polled", testbed.Quorum, nil)
		f.Declare(t, "idle", testbed.Quorum, nil)
		f.Declare(t, "idle-stream", testbed.Stream, nil)
		for _, queue := range []string{"full", "polled", "idle", "idle-stream"} {
			f.Fill(t, queue, 5)
		}
		// The client acts when every queue has been read, and leaves each depth as it was.
		client := f.Channel(t)
		var finished atomic.Int32
		f.onEvent = func(e event.Event) {
			if e.Kind != event.QueueFinished || finished.Add(1) != 4 {
				return
			}
			err := b.AwaitDepth(t.Context(), f.Name, "polled", 5)
			_, _, getErr := client.Get("polled", true)
			for _, queue := range []string{"full", "polled"} {
				err = errors.Join(err, getErr, testbed.Publish(t.Context(), client, "", queue, 1, testbed.Numbered(5, 0)))
			}
			if err != nil {
				t.Error(err)
			}
		}
		_, err := f.try(t.Context())
		must(t, lacksWords(err, "require_quiet", `"full"`, `"polled"`, "got 1 new message", "These connections have published", `of user "`+testbed.Username))
		if strings.Contains(err.Error(), "idle") {
			t.Errorf("the error blames an idle queue: %v", err)
		}

		// The same job must not take the failed run's copies from its checkpoint.
		f.onEvent = nil
		m := f.backUp(t)
		for _, queue := range []string{"full", "polled"} {
			wantSequence(t, queue, f.stored(t, m, queue), []int{1, 2, 3, 4, 5})
		}
	})
}

func TestRequireQuietNamesConsumers(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.job.Backup.RequireQuiet = true
		for _, queueType := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
			f.Declare(t, queueType, queueType, nil)
			f.Fill(t, queueType, 3)
		}
		f.Declare(t, "polled", testbed.Classic, nil)
		f.Fill(t, "polled", 3)
		f.plan(t)

		client := f.Channel(t)
		must(t, client.Qos(2, 0, false))
		for _, queue := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
			_, err := client.Consume(queue, "", false, false, false, false, nil)
			must(t, err)
		}
		_, _, err := client.Get("polled", false)
		must(t, err)
		_, err = f.try(t.Context())
		must(t, lacksWords(err, `"classic" in vhost`, `"quorum" in vhost`, "has 1 unacknowledged message"))
		testbed.Eventually(t, func() error {
			_, err := backup.NewPlan(t.Context(), f.job, f.store, event.Observer{}, backup.Options{})
			return lacksWords(err, `has 1 consumer and 2 unacknowledged messages, on connection "127.0.0.1:`)
		})
		f.job.Source.Queues.Include = []string{testbed.Stream}
		environment := streamtest.Environment(t, f.VHost)
		defer environment.Close()
		_, err = environment.NewConsumer(testbed.Stream, func(official.ConsumerContext, *streamamqp.Message) {}, nil)
		must(t, err)
		_, err = f.try(t.Context())
		must(t, lacksWords(err, `"stream" in vhost`, "has 2 consumers, on connection"))
	})
}

func TestADrainThatWasNotQuietTakesItsStragglersWhenRunAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.job.BackupID, f.job.Backup.RequireQuiet, f.job.Backup.Drain = "cut-over", true, []string{"*"}
	queues := []string{testbed.Classic, testbed.Quorum}
	for _, queue := range queues {
		f.Declare(t, queue, queue, nil)
		f.Fill(t, queue, 5)
	}
	f.onEvent = func(e event.Event) {
		if e.Kind != event.QueueFinished {
			return
		}
		if err := f.Broker.WithChannel(f.Name, func(ch *amqp.Channel) error {
			return testbed.Publish(t.Context(), ch, "", e.Queue, 2, testbed.Numbered(5, 0))
		}); err != nil {
			t.Error(err)
		}
	}
	_, err := f.try(t.Context())
	must(t, lacksWords(err, "got 2 new messages", "is in backup", "cut-over"))

	f.onEvent = nil
	if _, removed := f.plan(t).Removals(); removed != 4 {
		t.Errorf("the plan would remove %d messages, want the 4 stragglers", removed)
	}
	m := f.backUp(t)
	for _, queue := range queues {
		f.wantCaptured(t, m, queue, 7)
		f.WaitDepth(t, queue, 0)
	}
}
