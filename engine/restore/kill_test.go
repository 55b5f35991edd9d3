package restore_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// startChild runs the job in a process.
func (s *scene) startChild(env ...string) (child *exec.Cmd, stdout io.Reader, stderr *strings.Builder) {
	s.t.Helper()
	job, err := json.Marshal(s.job)
	must(s.t, err)
	child, stderr = exec.CommandContext(s.t.Context(), os.Args[0]), new(strings.Builder)
	child.Env, child.Stderr = append(append(os.Environ(), jobVariable+"="+string(job)), env...), stderr
	stdout, err = child.StdoutPipe()
	must(s.t, err)
	must(s.t, child.Start())
	return child, stdout, stderr
}

// signalChild runs the job in a process, signals it a moment after it has
// confirmed n messages, and returns what it wrote to stderr.
func (s *scene) signalChild(n int64, moment time.Duration, sig os.Signal, env ...string) string {
	s.t.Helper()
	child, stdout, stderr := s.startChild(env...)
	for progress := bufio.NewReader(stdout); n > 0; {
		var step int64
		if _, err := fmt.Fscanln(progress, &step); err != nil {
			s.t.Fatalf("the child ended before its signal: %v: %s", child.Wait(), stderr)
		}
		n -= step
	}
	// The signal is meant to come at an arbitrary point, so a timer sends it.
	signalled := make(chan error, 1)
	time.AfterFunc(moment, func() { signalled <- child.Process.Signal(sig) })
	err := child.Wait()
	if signalErr := <-signalled; signalErr != nil {
		s.t.Fatalf("the child ended before its signal: %v: %s", err, stderr)
	} else if err == nil {
		s.t.Fatal("the child finished in spite of its signal")
	}
	return stderr.String()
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
	s.wantNoLeftovers()
	s.target.DrainInOrder(t, "classic", count)
	s.target.DrainInOrder(t, "quorum", count)
}

func TestInterruptLeavesNoDuplicates(t *testing.T) {
	t.Parallel()
	const count = 20_000
	s := newScene(t)
	s.job.Restore.RateLimitMessagesPerSec = 20_000
	s.save(stored{name: "classic", count: count, edit: via("gone", "key")}, stored{name: "quorum", queueType: config.Quorum, count: count})
	for i := range 3 {
		wantWords(t, s.signalChild(1, time.Duration(i)*7*time.Millisecond, os.Interrupt), "interrupt", "again to resume")
		s.wantNoLeftovers()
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
	s.syncEvery(1)
	s.job.Restore.MaxConcurrentQueues, s.job.Restore.RateLimitMessagesPerSec = 1, 2000
	s.save(stored{name: "a", count: count}, stored{name: "b", count: count, edit: via("gone", "key")})
	s.signalChild(count+1, 0, os.Kill, "XDG_STATE_HOME="+t.TempDir())

	s.unhook()
	report := s.run()
	if !report.Checkpoint.Resumed || report.Queues[0].Resumed == 0 {
		t.Errorf("the second machine did not resume: %+v", report.Queues)
	}
	want(t, "synced to", report.Checkpoint.SyncedTo, syncedKey)
	want(t, "bound in seconds", report.Checkpoint.SyncedBoundSecs, 1)
	s.wantNoLeftovers()
	s.target.DrainInOrder(t, "a", count)
	s.target.DrainInOrder(t, "b", count)
}

func TestQueueStartedAfterTheLastSyncResumes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.syncEvery(3600)
	s.job.Restore.RateLimitMessagesPerSec = 500
	s.save(stored{name: "q", count: 3000})
	s.signalChild(1, 0, os.Kill, "XDG_STATE_HOME="+t.TempDir())

	s.unhook()
	s.run()
	s.target.DrainInOrder(t, "q", 3000)
}
