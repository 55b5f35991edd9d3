package restore_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// jobVariable makes the test binary run one restore, as a process to signal.
const jobVariable = "RESTORE_TEST_JOB"

func TestMain(m *testing.M) {
	run := func() error { return runTests(m) }
	if job := os.Getenv(jobVariable); job != "" {
		run = func() error { return runAsChild(job) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	state, err := os.MkdirTemp("", "restore-state")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(state) }()
	if err := os.Setenv("XDG_STATE_HOME", state); err != nil {
		return err
	}
	m.Run()
	return testbed.StopShared()
}

// runAsChild prints how many messages each step of progress confirmed.
func runAsChild(encoded string) error {
	var job config.Job
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	store, err := filesystem.New(job.Storage.Path)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	observer := event.Observer{OnEvent: func(e event.Event) {
		if e.Kind == event.Confirmed {
			fmt.Println(e.Messages)
		}
	}}
	_, err = restore.Run(ctx, job, store, observer, restore.Options{})
	return err
}

// signalChild runs the job in a process, signals it a moment after it has
// confirmed n messages, and returns what it wrote to stderr.
func (s *scene) signalChild(n int64, moment time.Duration, sig os.Signal, env ...string) string {
	s.t.Helper()
	job, err := json.Marshal(s.job)
	must(s.t, err)
	child := exec.CommandContext(s.t.Context(), os.Args[0])
	child.Env = append(append(os.Environ(), jobVariable+"="+string(job)), env...)
	var stderr strings.Builder
	child.Stderr = &stderr
	stdout, err := child.StdoutPipe()
	must(s.t, err)
	must(s.t, child.Start())
	for progress := bufio.NewReader(stdout); n > 0; {
		var step int64
		if _, err := fmt.Fscanln(progress, &step); err != nil {
			s.t.Fatalf("the child ended before its signal: %v: %s", child.Wait(), &stderr)
		}
		n -= step
	}
	time.Sleep(moment) // The point of the signal is meant to be arbitrary.
	must(s.t, child.Process.Signal(sig))
	if err := child.Wait(); err == nil {
		s.t.Fatal("the child finished in spite of its signal")
	}
	return stderr.String()
}

// wantAllWithRepeats drains a queue, and wants messages 0 to count-1 in order,
// with none repeated from further back than bound.
func (s *scene) wantAllWithRepeats(queue string, count, bound int) {
	s.t.Helper()
	next := 0
	for _, number := range testbed.Numbers(s.target.Drain(s.t, queue, s.target.Depth(s.t, queue))) {
		switch {
		case number > next:
			s.t.Fatalf("%s has message %d before %d", queue, number, next)
		case number == next:
			next++
		case next-number > bound:
			s.t.Fatalf("%s repeats message %d after %d, more than %d back", queue, number, next-1, bound)
		}
	}
	want(s.t, queue+"'s distinct messages", next, count)
}

func TestKilledTwentyTimes(t *testing.T) {
	t.Parallel()
	const count = 25_000
	s := newScene(t)
	s.job.Restore.MaxConcurrentQueues = 1
	// Keeps a fast machine from finishing before the last kill.
	s.job.Restore.RateLimitMessagesPerSec = 10_000
	s.save(stored{name: "classic", count: count, edit: via("gone", "key")}, stored{name: "quorum", queueType: config.Quorum, count: count})

	random := rand.New(rand.NewPCG(1, 2))
	for kill := range 20 {
		// Every fourth kill falls in the planning, or in setting up.
		confirmed, moment := int64(0), time.Duration(random.IntN(80))*time.Millisecond
		if kill%4 != 0 {
			confirmed, moment = 1+random.Int64N(1500), moment/4
		}
		if stderr := s.signalChild(confirmed, moment, os.Kill); stderr != "" {
			t.Fatalf("run %d failed: %s", kill, stderr)
		}
	}
	s.unhook()
	report := s.run()
	want(t, "restored", report.RestoredMessages, 2*count)
	want(t, "resumed", report.Checkpoint.Resumed, true)
	want(t, "stated bound", report.Checkpoint.DuplicateBound, 2000)
	want(t, "leftovers", len(s.leftovers()), 0)
	s.wantAllWithRepeats("classic", count, 2000)
	s.wantAllWithRepeats("quorum", count, 2000)
}

func TestInterruptLeavesNoDuplicates(t *testing.T) {
	t.Parallel()
	const count = 20_000
	s := newScene(t)
	s.job.Restore.RateLimitMessagesPerSec = 20_000
	s.save(stored{name: "classic", count: count, edit: via("gone", "key")}, stored{name: "quorum", queueType: config.Quorum, count: count})
	for i := range 3 {
		wantWords(t, s.signalChild(1, time.Duration(i)*7*time.Millisecond, os.Interrupt), "interrupt", "again to resume")
		want(t, "leftovers", len(s.leftovers()), 0)
	}
	s.unhook()
	s.run()
	s.target.DrainInOrder(t, "classic", count)
	s.target.DrainInOrder(t, "quorum", count)
}

func TestKilledJobResumesOnAnotherMachine(t *testing.T) {
	t.Parallel()
	const count = 6000
	s := newScene(t)
	s.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite}
	s.job.OffsetStorage.S3Key, s.job.OffsetStorage.SyncIntervalSecs = ".state/offsets.db", 1
	s.job.Restore.MaxConcurrentQueues, s.job.Restore.RateLimitMessagesPerSec = 1, 2000
	s.save(stored{name: "a", count: count}, stored{name: "b", count: count, edit: via("gone", "key")})
	s.signalChild(count+1, 0, os.Kill, "XDG_STATE_HOME="+t.TempDir())

	s.unhook()
	report := s.run()
	if !report.Checkpoint.Resumed || report.Queues[0].Resumed == 0 {
		t.Errorf("the second machine did not resume: %+v", report.Queues)
	}
	want(t, "synced to", report.Checkpoint.SyncedTo, ".state/offsets.db")
	want(t, "bound in seconds", report.Checkpoint.SyncedBoundSecs, 1)
	want(t, "leftovers", len(s.leftovers()), 0)
	s.wantAllWithRepeats("a", count, count)
	s.wantAllWithRepeats("b", count, count)
}

func TestQueueStartedAfterTheLastSyncResumes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite}
	s.job.OffsetStorage.S3Key, s.job.OffsetStorage.SyncIntervalSecs = ".state/offsets.db", 3600
	s.job.Restore.RateLimitMessagesPerSec = 500
	s.save(stored{name: "q", count: 3000})
	s.signalChild(1, 0, os.Kill, "XDG_STATE_HOME="+t.TempDir())

	s.unhook()
	wantWords(t, strings.Join(s.run().Queues[0].Notes, "\n"), "the killed run's")
	s.wantAllWithRepeats("q", 3000, 3000)
}
