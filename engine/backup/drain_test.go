package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

const drainWindow = 20

// drains makes the job a drain with small windows.
func (f *fixture) drains(patterns ...string) {
	f.job.BackupID, f.job.Backup.Drain, f.job.Backup.PrefetchCount = "moved", patterns, drainWindow
}

// watchedStore lets a test act before and after each write, and fail it at either point.
type watchedStore struct {
	storage.Store

	around func(ctx context.Context, key string, write func() error) error
}

func (s watchedStore) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return s.around(ctx, key, func() error { return s.Store.Create(ctx, key, data, size) })
}

func (s watchedStore) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return s.around(ctx, key, func() error { return s.Store.Put(ctx, key, data, size) })
}

// atWrite has act make the given write, counted from 1, among those of keys with name in them.
func (f *fixture) atWrite(name string, number int64, act func(write func() error) error) {
	var count atomic.Int64
	f.store = watchedStore{Store: f.store, around: func(_ context.Context, key string, write func() error) error {
		if strings.Contains(key, name) && count.Add(1) == number {
			return act(write)
		}
		return write()
	}}
}

func (f *fixture) wantDrained(t *testing.T, m *manifest.Manifest, queue string, count int) {
	t.Helper()
	f.wantCaptured(t, m, queue, count)
	if entry := entryOf(t, m, queue); !entry.Drained || entry.Drain != nil || entry.MaybeTwice > 0 || m.FormatVersion != 2 {
		t.Errorf("the entry is %+v in format %d, want a finished drain", entry, m.FormatVersion)
	}
}

func TestADrainMovesOnlyWhatItsQueuesHadAtTheStart(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		const depth, late = 150, 30
		f.drains("back*")
		f.Declare(t, "backlog", queueType, amqp.Table{"x-single-active-consumer": true})
		f.Declare(t, "back-empty", queueType, nil)
		f.Declare(t, "kept", testbed.Classic, nil)
		f.Fill(t, "backlog", depth)
		f.Fill(t, "kept", 5)

		lines, removed := f.plan(t).Removals()
		if wantWords(t, strings.Join(lines, "\n"), `"backlog"`, "150 messages"); removed != depth || len(lines) != 2 {
			t.Errorf("the plan removes %d messages: %v", removed, lines)
		}
		f.WaitDepth(t, "backlog", depth)

		publish := sync.OnceFunc(func() {
			f.Publish(t, "", "backlog", late, testbed.Numbered(depth, 16))
			f.Declare(t, "back-unplanned", testbed.Classic, nil)
			f.Fill(t, "back-unplanned", 5)
		})
		f.onEvent = func(e event.Event) {
			if e.Kind == event.QueueStarted && e.Queue == "backlog" {
				publish()
			}
		}
		m := f.backUp(t)
		f.wantDrained(t, m, "backlog", depth)
		f.wantDrained(t, m, "back-empty", 0)
		for _, queue := range []string{"kept", "back-unplanned"} {
			if f.wantCaptured(t, m, queue, 5); m.Status != manifest.Complete || entryOf(t, m, queue).Drained {
				t.Errorf("the backup is %s: %+v", m.Status, m.Queues)
			}
		}
		wantWords(t, strings.Join(m.Warnings, "\n"), `"back-unplanned"`, "keeps its messages")

		if _, err := f.try(t.Context()); !errors.Is(err, archive.ErrFinished) {
			t.Errorf("running it again gave %v", err)
		} else {
			wantWords(t, err.Error(), fmt.Sprint(depth, " drained messages"), "removed nothing")
		}
		must(t, f.store.Delete(t.Context(), "moved/"+manifest.FileName))
		if _, err := f.try(t.Context()); !errors.Is(err, archive.ErrFinished) {
			t.Errorf("running it again after its deletion gave %v", err)
		}
		f.DrainInOrder(t, "kept", 5)
		f.DrainInOrder(t, "back-unplanned", 5)
		f.WaitDepth(t, "backlog", late)
		for i, d := range f.Drain(t, "backlog", late) {
			if testbed.Number(d.Body) != depth+i || d.Redelivered {
				t.Fatalf("position %d has message %d, redelivered: %t", i, testbed.Number(d.Body), d.Redelivered)
			}
		}
	})
}

func TestADrainThatDoesNotFitItsQueuesRemovesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "a", testbed.Classic, nil)
	f.Declare(t, "a-stream", testbed.Stream, nil)
	f.Fill(t, "a", 3)
	for words, patterns := range map[string][]string{"matches stream": {"a*"}, `"typo" matches no selected queue`: {"a", "typo"}} {
		f.drains(patterns...)
		_, err := f.try(t.Context())
		_, planErr := backup.NewPlan(t.Context(), f.job, f.store, event.Observer{}, backup.Options{})
		wantWords(t, fmt.Sprint(err), words)
		wantWords(t, fmt.Sprint(planErr), words)
	}
	f.drains("a")
	job := f.job
	job.Storage.Backend, job.Backup.StopAtCurrentDepth = config.BackendMemory, false
	wantWords(t, fmt.Sprint(job.Validate()), "memory backend keeps nothing", "again in every cycle")

	f.job.Source.Queues.MinMessages, f.job.Source.Queues.Include = 4, []string{"a"}
	if m := f.backUp(t); len(m.Queues) > 0 {
		t.Errorf("min_messages left %+v", m.Queues)
	}
	f.DrainInOrder(t, "a", 3)
}

func TestADrainRespectsTheApplication(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.drains("*")
	const depth, held = 50, 4
	_, err := f.Channel(t).QueueDeclare("auto-delete", true, true, false, false, nil)
	must(t, err)
	f.Declare(t, "exclusive", testbed.Classic, nil)
	f.Declare(t, "shared", testbed.Classic, nil)
	f.Declare(t, "single", testbed.Classic, amqp.Table{"x-single-active-consumer": true})
	f.Declare(t, "ranked", testbed.Classic, amqp.Table{"x-max-priority": 5})
	f.Declare(t, "overtaken", testbed.Classic, amqp.Table{"x-max-priority": 5})
	for _, queue := range []string{"auto-delete", "exclusive", "shared", "single", "overtaken"} {
		f.Fill(t, queue, depth)
	}
	urgent := func(n int) amqp.Publishing { return amqp.Publishing{Body: testbed.Body(n, 16), Priority: 5} }
	f.Publish(t, "", "ranked", 1, testbed.Numbered(1, 16))
	f.Publish(t, "", "ranked", 1, urgent)
	owner := f.Channel(t)
	must(t, owner.Qos(held, 0, false))
	_, err = owner.Consume("exclusive", "", false, true, false, false, nil)
	must(t, err)
	f.Hold(t, "shared", held)
	f.Hold(t, "single", held)
	f.onEvent = func(e event.Event) {
		if e.Kind == event.QueueStarted && e.Queue == "overtaken" {
			f.Publish(t, "", "overtaken", 1, urgent)
		}
	}

	m := f.backUp(t)
	f.wantDrained(t, m, "auto-delete", depth)
	f.WaitDepth(t, "auto-delete", 0) // It fails if the queue is gone.
	f.wantDrained(t, m, "ranked", 2)
	wantShort(t, m, "overtaken", reason.Overtaken)
	wantUnread(t, m, "exclusive", "exclusive use")
	wantUnread(t, m, "single", "single active consumer")
	f.WaitDepth(t, "single", depth-held)
	wantSequence(t, "the shared queue's backup", f.stored(t, m, "shared"), sequence(depth)[held:])
	if entry := entryOf(t, m, "shared"); entry.UnseenByCause[reason.WithConsumers] != held {
		t.Errorf("the unseen messages are %v", entry.UnseenByCause)
	}
}

func TestADrainHoldsItsMessagesWhileStorageIsOut(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		const depth = 200
		f := newFixture(t, b)
		f.drains("q")
		// A second return would drop a message.
		f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
		f.Fill(t, "q", depth)
		full, stalled, resume := errors.New("no space left on device"), make(chan struct{}), make(chan struct{})
		for number := range int64(3) {
			f.atWrite("segment", 2+number, func(func() error) error { return full })
		}
		f.atWrite(manifest.FileName, 3, func(func() error) error { return storage.ErrDenied })
		f.atWrite("segment", 6, func(write func() error) error { return errors.Join(write(), io.ErrUnexpectedEOF) })
		f.atWrite(manifest.FileName, 4, func(write func() error) error {
			stalled <- struct{}{}
			<-resume
			return write()
		})

		f.pace.ClaimLapse = 300 * time.Millisecond
		second := &fixture{VHost: f.VHost, job: f.job, store: f.store}
		finish := f.start(t.Context(), t)
		next(t, stalled)
		if _, err := second.try(t.Context()); !errors.Is(err, archive.ErrClaimed) {
			t.Errorf("a second process got %v", err)
		}
		stored := len(f.stored(t, &manifest.Manifest{BackupID: "moved"}, "q"))
		if ready := f.Depth(t, "q"); ready+stored < depth-4*drainWindow {
			t.Errorf("the queue has %d ready and the backup %d, so more than four windows are in flight", ready, stored)
		}
		close(resume)
		m := finish()
		f.wantDrained(t, m, "q", depth)
		f.eachRecord(t, m, "q", func(record *message.Message) {
			if bytes.Contains(record.Properties, []byte("x-delivery-count")) && !strings.HasPrefix(m.RabbitMQVersion, "3.") {
				t.Fatal("a message was returned to its queue")
			}
		})
		f.WaitDepth(t, "q", 0)
	})
}

func TestFailedDrainsDoNotWearOutADeliveryLimit(t *testing.T) {
	t.Parallel()
	const depth, limit = 30, 4
	f := newFixture(t, testbed.Source(t))
	f.drains("q")
	f.outageTimeout = time.Millisecond
	f.Declare(t, "q", testbed.Quorum, nil)
	f.Policy(t, "limit", "^q$", map[string]any{"delivery-limit": limit})
	f.Fill(t, "q", depth)
	healthy := f.store
	f.store = hookedStore{Store: healthy, beforeCreate: func(_ context.Context, key string) error {
		if strings.Contains(key, "segment") {
			return storage.ErrDenied
		}
		return nil
	}}
	var failure string
	for range limit + 2 {
		_, err := f.try(t.Context())
		failure = fmt.Sprint(err)
		wantWords(t, failure, `is in backup "moved"`, "can be restored")
		f.WaitDepth(t, "q", depth)
	}
	wantWords(t, failure, "cut off 2 times", "delivery limit of 4")

	f.store, f.outageTimeout = healthy, 0
	f.Policy(t, "limit", "^q$", map[string]any{"delivery-limit": 10 * limit})
	m := f.backUp(t)
	wantSequence(t, "the backup, sorted,", slices.Sorted(slices.Values(f.stored(t, m, "q"))), sequence(depth))
}

func TestAnEncryptedDrainRecognisesWhatItStoredBeforeALostConnection(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		const depth = 100
		identity, err := age.GenerateHybridIdentity()
		must(t, err)
		link := proxy.New(t, f.Broker.AMQPPort)
		f.drains("q")
		f.job.Source.AMQPURL, f.job.Encryption.Recipients = config.Secret(f.URLVia(link.Port())), []string{identity.Recipient().String()}
		f.Declare(t, "q", queueType, nil)
		f.Publish(t, "", "q", depth, func(n int) amqp.Publishing {
			return amqp.Publishing{Body: testbed.Body(n, 16), Headers: amqp.Table{"z": "last", "a": "first", "x-own": int32(1)}}
		})
		keys := func() (bindings []map[string]any) {
			f.Broker.API(t, http.MethodGet, testbed.Path("queues", f.Name, "q", "bindings"), nil, &bindings)
			return slices.DeleteFunc(bindings, func(b map[string]any) bool { return !strings.Contains(fmt.Sprint(b["source"]), ".drain.") })
		}
		f.atWrite(manifest.FileName, 3, func(write func() error) error {
			if len(keys()) != 1 {
				t.Error("the digests have no key")
			}
			link.DropAll()
			return write()
		})

		m := f.backUp(t)
		f.job.Encryption.Identity = config.Secret(identity.String())
		f.wantDrained(t, m, "q", depth)
		if f.WaitDepth(t, "q", 0); len(keys()) > 0 {
			t.Error("the key is still on the broker")
		}
	})
}

func TestAFailedJobKeepsWhatItDrainedFromAQueueThatIsThenDeleted(t *testing.T) {
	t.Parallel()
	const depth = 200
	f := newFixture(t, testbed.Source(t))
	f.drains("q")
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", depth)
	ctx, stop := context.WithCancel(t.Context())
	f.atWrite("segment", 2, func(write func() error) error {
		stop()
		return write()
	})
	_, err := f.try(ctx)
	if wantWords(t, fmt.Sprint(err), `is in backup "moved"`); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	running := f.open(t, "moved").Manifest
	stored := f.stored(t, running, "q")
	if entry := entryOf(t, running, "q"); running.Status != manifest.Running || entry.ReasonCode != reason.Draining || len(entry.Drain.InFlight) > 0 {
		t.Errorf("the stopped backup is %s, with %+v", running.Status, entry)
	}
	f.WaitDepth(t, "q", depth-len(stored))
	if _, removed := f.plan(t).Removals(); removed != int64(depth-len(stored)) {
		t.Errorf("the plan removes %d more after %d", removed, len(stored))
	}

	_, err = f.Channel(t).QueueDelete("q", false, false, false)
	must(t, err)
	m := f.backUp(t)
	wantShort(t, m, "q", reason.Deleted)
	wantSequence(t, "the backup", f.stored(t, m, "q"), sequence(len(stored)))
}

const backlogDepth = 3000

func fillBacklog(t *testing.T, b *testbed.Broker) *fixture {
	t.Helper()
	f := newFixture(t, b)
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		f.Declare(t, queueType, queueType, nil)
		f.Fill(t, queueType, backlogDepth)
	}
	return f
}

// wantDrainInAlarm takes the fixture of fillBacklog while an alarm is in force.
func wantDrainInAlarm(t *testing.T, f *fixture) {
	t.Helper()
	f.drains("*")
	f.job.Backup.PrefetchCount = 0
	m := f.backUp(t)
	for _, queue := range []string{testbed.Classic, testbed.Quorum} {
		f.wantDrained(t, m, queue, backlogDepth)
		f.WaitDepth(t, queue, 0)
	}
}
