package restore_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// rival is another job, with a backup of its own, into the scene's vhost.
func (s *scene) rival(queues ...stored) *scene {
	s.t.Helper()
	other := sceneOn(s.t, s.target)
	other.job.BackupID = testbed.UniqueName("rival")
	other.save(queues...)
	return other
}

// start runs the job in the background. The result waits for its end.
func (s *scene) start() (outcome func() error) {
	ended := make(chan error, 1)
	go func() {
		_, err := s.try(s.t.Context())
		ended <- err
	}()
	outcome = sync.OnceValue(func() error { return <-ended })
	s.t.Cleanup(func() { _ = outcome() })
	return outcome
}

// pauseAt runs the job until its first event of a kind. resume returns the job's outcome.
func (s *scene) pauseAt(kind event.Kind) (resume func() error) {
	s.t.Helper()
	paused, resumed := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(paused)
		select {
		case <-resumed:
		case <-s.t.Context().Done():
		}
	})
	s.observer.OnEvent = func(e event.Event) {
		if e.Kind == kind {
			pause()
		}
	}
	outcome := s.start()
	s.await(paused, outcome)
	return func() error {
		close(resumed)
		return outcome()
	}
}

// await fails if the job ends before the signal comes.
func (s *scene) await(signal <-chan struct{}, outcome func() error) {
	s.t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- outcome() }()
	select {
	case <-signal:
	case err := <-ended:
		s.t.Fatalf("the job ended too early, with %v", err)
	}
}

// holdAsBackup takes the vhost's lock and a queue's messages, as a backup does.
func (s *scene) holdAsBackup(queue string, count int) (release func()) {
	s.t.Helper()
	ch := s.target.Channel(s.t)
	_, err := ch.QueueDeclare(broker.LockQueue, false, false, true, false, nil)
	must(s.t, err)
	for range count {
		_, _, err := ch.Get(queue, false)
		must(s.t, err)
	}
	return func() {
		must(s.t, ch.Nack(0, true, true))
		s.target.WaitDepth(s.t, queue, count)
		_, err := ch.QueueDelete(broker.LockQueue, false, false, false)
		must(s.t, err)
	}
}

func TestOneOfSeveralRacingRestoresFillsTheQueue(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*testing.T) (target *testbed.VHost, managed bool){
		"into a vhost":       func(t *testing.T) (*testbed.VHost, bool) { return testbed.Target(t).VHost(t), true },
		"into RabbitMQ 3":    func(t *testing.T) (*testbed.VHost, bool) { return testbed.Legacy(t).VHost(t), true },
		"without management": func(t *testing.T) (*testbed.VHost, bool) { return testbed.Target(t).VHost(t), false },
		"into a new vhost": func(t *testing.T) (*testbed.VHost, bool) {
			return testbed.Target(t).ExpectVHost(t, testbed.UniqueName("new")), true
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := testbed.Source(t).VHost(t)
			source.Declare(t, "q", testbed.Classic, nil)
			source.Fill(t, "q", 100)
			target, managed := arrange(t)
			first, other := sceneOn(t, target), sceneOn(t, target)
			first.backUp(source)
			other.backUp(source)
			same := *first
			same.job.Restore.CheckpointState = t.TempDir() + "/another-machine.db"
			if !managed {
				target.Declare(t, "q", testbed.Classic, nil)
			}
			var outcomes []func() error
			for _, s := range []*scene{first, &same, other} {
				if s.job.Target = new(*s.job.Target); !managed {
					s.withoutManagement()
					s.job.Restore.RestoreDefinitions = false
				}
				outcomes = append(outcomes, s.start())
			}
			var failures []error
			for _, outcome := range outcomes {
				if err := outcome(); err != nil {
					failures = append(failures, err)
				}
			}
			if len(failures) != 2 {
				t.Errorf("want two of three restores refused, got %v", failures)
			}
			want(t, "depth", target.Depth(t, "q"), 100)
			target.DrainInOrder(t, "q", 100)
		})
	}
}

func TestClaimCoversAQueueThatIsStillEmptyAndNoOther(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 10})
	overlapping := s.rival(stored{name: "q", count: 10}, stored{name: "spare", count: 1})
	disjoint, unmanaged := s.rival(stored{name: "beside", count: 10}), s.rival(stored{name: "later", count: 10})
	overlapping.job.Restore.OnNonemptyQueue = config.NonemptyAppend
	unmanaged.withoutManagement()
	s.target.Declare(t, "later", testbed.Classic, nil)

	resume := s.pauseAt(event.QueueStarted)
	disjoint.run()
	wantWords(t, strings.Join(unmanaged.plan().Warnings, "\n"), "wait for them to end")
	waiting := unmanaged.watchLog("waiting for other restores")
	refusal, turn := overlapping.start(), unmanaged.start()
	dryRun := overlapping.plan()
	if want(t, "problems of a dry run", len(dryRun.Problems), 1); !t.Failed() {
		wantWords(t, dryRun.Problems[0].Cause, `already running into "q"`)
	}
	if err := refusal(); !errors.As(err, new(*plan.RefusedError)) {
		t.Errorf("the overlapping restore ended with %v", err)
	}
	s.await(waiting, turn)
	must(t, errors.Join(resume(), turn()))
	for _, queue := range []string{"q", "beside", "later"} {
		s.target.DrainInOrder(t, queue, 10)
	}
}

func TestQueueFilledBeforeItsNewVhostIsClaimed(t *testing.T) {
	t.Parallel()
	source, target := testbed.Source(t).VHost(t), testbed.Target(t).ExpectVHost(t, testbed.UniqueName("new"))
	source.Declare(t, "q", testbed.Classic, nil)
	source.Fill(t, "q", 10)
	slow, quick := sceneOn(t, target), sceneOn(t, target)
	slow.backUp(source)
	quick.backUp(source)
	resume := slow.pauseAt(event.DefinitionsWritten)
	quick.run()
	if err := resume(); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("the slower restore ended with %v", err)
	}
	want(t, "depth", target.Depth(t, "q"), 10)
}

func TestQueueThatABackupHoldsIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.target.Fill(t, "q", 10)
	s.save(stored{name: "q", count: 10})
	release := s.holdAsBackup("q", 10)
	intoNewQueue := s.rival(stored{name: "new", count: 10}).start()
	want(t, "status", s.fail("a backup is reading", `"q"`).Status, restorereport.Refused)
	must(t, intoNewQueue())
	release()
	s.target.DrainInOrder(t, "q", 10)
}

func TestVerificationWaitsForABackupThatHoldsTheQueue(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 10})
	waiting := s.watchLog("waiting for a backup")
	resume := s.pauseAt(event.QueueFinished)

	// A restore's claim is no queue to back up, and keeps no backup out.
	copied := newScene(t)
	copied.take(copied.backupJob(s.target))
	want(t, "queues in a backup", len(copied.manifest.Queues), 1)

	release, outcome := s.holdAsBackup("q", 10), sync.OnceValue(resume)
	s.await(waiting, outcome)
	release()
	must(t, outcome())
	s.target.DrainInOrder(t, "q", 10)
}

func TestClaimTakesNoQueuesPlace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Broker.API(t, "PUT", testbed.Path("vhost-limits", s.target.Name, "max-queues"), map[string]int{"value": 3}, nil)
	s.save(shallowQueues(3, 1)...)
	report := s.run()
	want(t, "restored", report.RestoredMessages, 3)
	wantWords(t, strings.Join(report.Unchecked, "\n"), "whether another restore is running")
}
