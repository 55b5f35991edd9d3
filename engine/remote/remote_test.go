package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

var (
	sampleEvent = event.Event{Kind: event.Read, Vhost: "/", Queue: "orders\n", QueueType: config.Quorum, Messages: 3}
	errSample   = &config.FieldError{Path: "restore.queues.include", Problem: "matches nothing"}

	// failing reports and logs, then returns both a result and an error.
	failing = newCall("failing", func(_ context.Context, job config.Job, o event.Observer) (config.Job, error) {
		o.OnEvent(sampleEvent)
		o.Log().With("queue", "orders").Warn("careful", "url", job.Target.AMQPURL)
		return job, errors.Join(fmt.Errorf("open: %w", archive.ErrNotFound), errSample)
	})
	// waiting runs until it is stopped, and then has work to finish.
	waiting = newCall("waiting", func(ctx context.Context, _ struct{}, o event.Observer) (string, error) {
		o.OnEvent(sampleEvent)
		<-ctx.Done()
		return "released", ctx.Err()
	})
	crashing = newCall("crashing", func(context.Context, struct{}, event.Observer) (string, error) {
		panic("out of cheese")
	})
	testCalls = []handler{failing, waiting, crashing}
)

// TestMain lets the test binary stand in for the executor.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		m.Run()
		return
	}
	if err := serve(context.Background(), testCalls, os.Stdin, os.Stdout); err != nil {
		panic(err)
	}
}

func self(t *testing.T) Executor {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return Executor{Path: path}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %v does not mention %q", err, part)
		}
	}
}

func TestBothWaysGiveTheSameAnswer(t *testing.T) {
	t.Parallel()
	job := config.Default()
	job.Target = &config.Broker{AMQPURL: "amqp://user:hunter2@127.0.0.1"}
	job.Restore.TimeWindowStart = new(config.Instant(1_712_700_000_000))

	for name, executor := range map[string]Executor{"in-process": {}, "executor": self(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var (
				logs   bytes.Buffer
				events []event.Event
			)
			got, err := failing.Do(t.Context(), executor, job, event.Observer{
				Logger:  slog.New(slog.NewTextHandler(&logs, nil)),
				OnEvent: func(e event.Event) { events = append(events, e) },
			})
			if diff := cmp.Diff(job, got); diff != "" {
				t.Errorf("result beside the error (-want +got):\n%s", diff)
			}
			if !errors.Is(err, archive.ErrNotFound) || errors.Is(err, archive.ErrChecksum) {
				t.Errorf("error %v matches other sentinels than it did", err)
			}
			if diff := cmp.Diff([]*config.FieldError{errSample}, config.FieldErrors(err)); diff != "" {
				t.Errorf("field errors (-want +got):\n%s", diff)
			}
			wantError(t, err, "open: "+archive.ErrNotFound.Error()+"\n"+errSample.Error())
			if diff := cmp.Diff([]event.Event{sampleEvent}, events); diff != "" {
				t.Errorf("events (-want +got):\n%s", diff)
			}
			if want := "level=WARN msg=careful queue=orders url=[redacted]\n"; !strings.HasSuffix(logs.String(), want) {
				t.Errorf("logged %q, want it to end in %q", logs.String(), want)
			}
		})
	}
}

func TestCancellingWaitsForTheJobToStop(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got, err := waiting.Do(ctx, self(t), struct{}{}, event.Observer{OnEvent: func(event.Event) { cancel() }})
	if got != "released" || !errors.Is(err, context.Canceled) {
		t.Errorf("got %q, %v; want the job's own result and a cancellation", got, err)
	}
}

func TestACrashIsReportedWithItsCause(t *testing.T) {
	t.Parallel()
	_, err := crashing.Do(t.Context(), self(t), struct{}{}, event.Observer{})
	wantError(t, err, self(t).Path, "ended without a result", "out of cheese")
}

func TestWhatTheExecutorDoesNotKnowIsRefused(t *testing.T) {
	t.Parallel()
	_, err := Call[int, int]{name: "novel"}.Do(t.Context(), self(t), 1, event.Observer{})
	wantError(t, err, `unknown call "novel"`, "Install the executor")

	_, err = Call[map[string]int, string]{name: "waiting"}.Do(t.Context(), self(t), map[string]int{"novel": 1}, event.Observer{})
	wantError(t, err, `unknown field "novel"`, "Install the executor")
}

func TestAMissingExecutorIsNamed(t *testing.T) {
	t.Parallel()
	_, err := waiting.Do(t.Context(), Executor{Path: "no-such-executor"}, struct{}{}, event.Observer{})
	wantError(t, err, "no-such-executor", "executor.path")
}

func TestASlowReaderNeverBlocksTheJob(t *testing.T) {
	t.Parallel()
	const events = 10_000
	reader, writer := io.Pipe()
	out := &outbox{changed: wait.NewSignal()}
	for range events {
		out.send(message{Event: &sampleEvent})
	}
	out.send(message{Outcome: &outcome{}})
	go func() { writer.CloseWithError(out.drain(json.NewEncoder(writer))) }()
	text, err := io.ReadAll(reader)
	if got := bytes.Count(text, []byte("\n")); err != nil || got != events+1 {
		t.Errorf("read %d lines, %v; want %d and the outcome", got, err, events)
	}
}
