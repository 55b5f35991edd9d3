package backup_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestQueuesDeeperThanAnyPrefetchAreCapturedAndKeptInOrder(t *testing.T) {
	t.Parallel()
	const depth = 70_000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "deep", queueType, nil)
		f.Fill(t, "deep", depth)

		m := f.backUp(t)

		f.wantCaptured(t, m, "deep", depth)
		if m.Status != archive.Complete || m.TotalMessages != depth || entryOf(t, m, "deep").HoldMillis <= 0 {
			t.Errorf("the backup is %s with %d messages and a hold of %d ms", m.Status, m.TotalMessages, entryOf(t, m, "deep").HoldMillis)
		}
		if got := f.Depth(t, "deep"); got != depth {
			t.Errorf("the source has %d messages as the backup ends", got)
		}
		f.DrainInOrder(t, "deep", depth)
	})
}

func TestEveryRequeueStrategyLeavesContentsAndOrderAlone(t *testing.T) {
	t.Parallel()
	const depth = 600
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.job.Backup.PrefetchCount = 100
		for _, strategy := range []config.RequeueStrategy{config.RequeueCancel, config.RequeueNack, config.RequeueReject, config.RequeueGet} {
			f.job.Backup.RequeueStrategy = strategy
			f.wantCaptured(t, f.backUp(t), "q", depth)
		}
		f.DrainInOrder(t, "q", depth)
		if queueType == testbed.Quorum {
			wantWords(t, f.log.String(), "overriding requeue_strategy", "asked=nack", "asked=reject", "asked=get")
		}
	})
}

func TestSegmentsRotateInEachCompression(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Publish(t, "", "q", 100, testbed.Numbered(0, 1000))
	f.job.Backup.SegmentMaxBytes = 20_000
	for compression, extension := range map[config.Compression]string{config.Zstd: ".zst", config.LZ4: ".lz4", config.NoCompression: ""} {
		f.job.Backup.Compression = compression
		m := f.backUp(t)
		f.wantCaptured(t, m, "q", 100)
		if segments := entryOf(t, m, "q").Segments; len(segments) < 5 || path.Ext(segments[0].Key) != extension {
			t.Errorf("%s: %d segments, the first %q", compression, len(segments), segments[0].Key)
		}
	}
}

func TestSelectionSpansVhosts(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t, testbed.Source(t)), testbed.Source(t).VHost(t)
	for _, v := range []*testbed.VHost{f.VHost, other} {
		for name, depth := range map[string]int{"orders-new": 3, "orders-dead": 3, "orders-few": 1, "audit": 3} {
			v.Declare(t, name, testbed.Classic, nil)
			v.Fill(t, name, depth)
		}
		v.Declare(t, "orders-quorum", testbed.Quorum, nil)
		v.Fill(t, "orders-quorum", 3)
	}
	f.job.Backup.IncludeDefinitions = true
	f.job.Source.Queues = config.Selection{
		Vhosts: []string{f.Name, other.Name}, Include: []string{"orders-*"}, Exclude: []string{"*-dead"},
		Types: []config.QueueType{config.Classic}, MinMessages: 2,
	}

	m := f.backUp(t)

	var got []string
	for _, q := range m.Queues {
		got = append(got, fmt.Sprint(q.Vhost, " ", q.Name, " ", q.MessageCount))
	}
	want := slices.Sorted(slices.Values([]string{f.Name + " orders-new 3", other.Name + " orders-new 3"}))
	if !slices.Equal(got, want) || m.Definitions == nil {
		t.Errorf("captured %q with definitions %v, want %q with some", got, m.Definitions, want)
	}
}

func TestAMisspeltQueueIsAnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "orders", testbed.Classic, nil)
	f.job.BackupID, f.job.Source.Queues.Include = "b", []string{"ordres"}
	_, err := f.try(t.Context())
	wantWords(t, fmt.Sprint(err), `"ordres"`, `"orders"`)
	f.wantNoManifest(t)
}

func TestEmptyAndExclusiveQueuesAreListedInACompleteBackup(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "empty", queueType, amqp.Table{"x-max-length": 7})
		_, err := f.Channel(t).QueueDeclare("private", false, false, true, false, nil)
		must(t, err)

		m := f.backUp(t)

		f.wantCaptured(t, m, "empty", 0)
		if m.Status != archive.Complete || len(m.Queues) != 2 || entryOf(t, m, "private").Status != archive.Skipped {
			t.Errorf("got %s with %+v", m.Status, m.Queues)
		}
		if got := string(entryOf(t, m, "empty").Arguments["x-max-length"]); got != "7" {
			t.Errorf("the recorded x-max-length is %q", got)
		}
	})
}

func TestAQueueThatMayNotBeReadLeavesTheOthersCaptured(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for _, name := range []string{"open", "secret"} {
			f.Declare(t, name, queueType, nil)
			f.Fill(t, name, 5)
		}
		f.loginAs(f.User(t, testbed.Permissions{Configure: "^$", Write: "^$", Read: "^open$"}, "management"))
		m := f.backUp(t)
		f.wantCaptured(t, m, "open", 5)
		wantUnread(t, m, "secret", "read permission")
	})
}

func TestAUserOfOneVhostBacksUpItsMessagesAndTopology(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Exchange(t, "events", "topic")
		f.Bind(t, "q", "events", "order.#")
		f.Fill(t, "q", 200)
		f.loginAs(f.User(t, testbed.FullAccess, "management"))
		f.job.Source.Queues, f.job.Backup.IncludeDefinitions = config.Selection{}, true

		m := f.backUp(t)

		f.wantCaptured(t, m, "q", 200)
		opened, err := f.archive(t).Open(t.Context(), archive.Ref{ID: m.BackupID})
		must(t, err)
		definitions, err := opened.Definitions(t.Context())
		must(t, err)
		wantWords(t, string(definitions), `"events"`, `"order.#"`)
	})
}

func TestAFinishedIDIsNeverWrittenAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 5)
	f.job.BackupID = "nightly"
	first, err := f.try(t.Context())
	must(t, err)

	if _, err := f.try(t.Context()); !errors.Is(err, archive.ErrFinished) {
		t.Errorf("a second run gave %v", err)
	}
	f.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointMemory}
	if again, err := f.try(t.Context()); err != nil || !again.AlreadyFinished || again.Checksum != first.Checksum {
		t.Errorf("with offset_storage, a second run gave %+v, %v", again, err)
	}
	must(t, f.store.Delete(t.Context(), "nightly/"+entryOf(t, first.Manifest, "q").Segments[0].Key))
	_, err = f.try(t.Context())
	wantWords(t, fmt.Sprint(err), "damaged")
	f.job.Labels = map[string]string{"another": "job"}
	if _, err := f.try(t.Context()); !errors.Is(err, archive.ErrFinished) {
		t.Errorf("another job under the id gave %v", err)
	}
}

func TestJobsRacingOnOneIDLeaveOneWholeBackup(t *testing.T) {
	t.Parallel()
	const depth = 3000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.job.BackupID = "raced"
		var started sync.WaitGroup
		started.Add(2)
		f.store = hookedStore{Store: f.store, beforeCreate: func(_ context.Context, key string) error {
			if path.Base(key) == "manifest.json" {
				started.Wait()
			}
			return nil
		}}
		f.onEvent = func(e event.Event) {
			if e.Kind == event.QueueStarted {
				if e.Messages != depth {
					t.Errorf("a job found %d messages: it ran while the other held them", e.Messages)
				}
				started.Done()
			}
		}

		errs := make(chan error, 2)
		for range 2 {
			// As on two machines: no lock file in common.
			racer := &fixture{job: f.job, store: f.store, onEvent: f.onEvent}
			racer.job.OffsetStorage = &config.OffsetStorage{DBPath: filepath.Join(t.TempDir(), "offsets.db")}
			go func() {
				_, err := racer.try(t.Context())
				errs <- err
			}()
		}
		if first, second := next(t, errs), next(t, errs); (first == nil) == (second == nil) || !errors.Is(errors.Join(first, second), archive.ErrFinished) {
			t.Fatalf("the jobs ended with %v and %v, want one to find the id taken", first, second)
		}
		opened, err := f.archive(t).Open(t.Context(), archive.Ref{ID: "raced"})
		must(t, err)
		f.wantCaptured(t, opened.Manifest, "q", depth)
		f.DrainInOrder(t, "q", depth)
	})
}

func TestAPlanListsReadsAndRefusalsAndTakesNothing(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "fine", testbed.Quorum, nil)
		f.Declare(t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
		f.Fill(t, "fine", 4)
		f.Fill(t, "fragile", 2)

		plan := f.plan(t)

		refused := plan.Refused()
		if len(plan.Queues) != 2 || plan.Queues[0].Messages != 4 || plan.Queues[0].Status != archive.Captured || len(refused) != 1 {
			t.Fatalf("got %+v", plan.Queues)
		}
		wantWords(t, refused[0].Name+refused[0].Reason, "fragile", "delivery limit is 1")
		for object := range f.store.List(t.Context(), "") {
			t.Errorf("the plan wrote %s", object.Key)
		}
		for _, d := range slices.Concat(f.Drain(t, "fine", 4), f.Drain(t, "fragile", 2)) {
			if d.Redelivered {
				t.Errorf("the plan took message %s", d.Body)
			}
		}
	})
}
