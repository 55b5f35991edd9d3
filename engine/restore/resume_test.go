package restore_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestFinishedJobDoesNotPublishAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 10})
	s.run()
	want(t, "status", s.fail("already finished", "--restart").Status, restorereport.Refused)

	// Neither consumed messages, another login nor tuning makes it another job.
	s.target.DrainInOrder(t, "q", 10)
	s.connectAs(s.target.User(t, testbed.FullAccess))
	s.job.Restore.MaxConcurrentQueues, s.options.Adopt = 1, true
	report := s.run()
	want(t, "status", report.Status, restorereport.AlreadyFinished)
	want(t, "restored", report.RestoredMessages, 10)
	want(t, "published", report.PublishedMessages, 0)
	wantWords(t, strings.Join(report.Warnings, "\n"), "adopted", "fewer messages")
	want(t, "depth", s.target.Depth(t, "q"), 0)

	for name, renew := range map[string]func(){
		"restart":  func() { s.options.Restart = true },
		"triggers": func() { s.job.Triggers = map[string]string{"again": "1"} },
		"forget":   func() { must(t, restore.Forget(t.Context(), s.job, s.store, s.options)) },
	} {
		renew()
		want(t, "published after "+name, s.run().PublishedMessages, 10)
		s.target.DrainInOrder(t, "q", 10)
		s.options.Restart = false
	}
}

func TestFinishedJobWithItsOwnCheckpointSucceeds(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "restore.db")
	s.save(stored{name: "q", count: 10})
	s.run()
	want(t, "status", s.run().Status, restorereport.AlreadyFinished)

	// A refused restart keeps the checkpoint.
	s.options.Restart = true
	s.fail("not empty")
	s.options.Restart = false
	want(t, "status", s.run().Status, restorereport.AlreadyFinished)
	s.target.DrainInOrder(t, "q", 10)
}

func TestDeletedQueueStartsAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "consumed", count: 10}, stored{name: "deleted", count: 5000})
	s.interrupt()
	s.deleteQueue("deleted")
	wantWords(t, strings.Join(s.run().Warnings, "\n"), "restored from the start", `"deleted"`)
	s.target.DrainInOrder(t, "consumed", 10)
	s.target.DrainInOrder(t, "deleted", 5000)

	// So it does in a finished job, whose other queues stay as consumers left them.
	s.deleteQueue("deleted")
	s.interrupt()
	s.run()
	s.target.DrainInOrder(t, "deleted", 5000)
	want(t, "depth of the consumed queue", s.target.Depth(t, "consumed"), 0)
}

func TestUnexplainedShortfallStopsAResume(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 5000})
	s.interrupt()
	s.purge()
	s.fail(`"q"`, "holds 0 messages", "--restart")
	s.options.Restart = true
	s.run()
	s.target.DrainInOrder(t, "q", 5000)
}

func TestResumeRefusesAQueueThatItDidNotStart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.MaxConcurrentQueues = 1
	s.save(stored{name: "a", count: 5000}, stored{name: "b", count: 10})
	s.interrupt()
	s.target.Fill(t, "b", 1)
	want(t, "problems", len(s.fail(`"b"`, "not empty").Plan.Problems), 1)
}

func TestSameJobRunsOnceAtATime(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.OnNonemptyQueue = config.NonemptyAppend
	s.save(stored{name: "q", count: 2000})
	var here, elsewhere error
	second := func(job config.Job) error {
		_, err := restore.Run(t.Context(), job, s.store, event.Observer{}, restore.Options{})
		return err
	}
	s.after(1, func() {
		job := s.job
		here = second(job)
		job.Restore.CheckpointState = filepath.Join(t.TempDir(), "other.db")
		elsewhere = second(job)
	})
	s.run()
	if !errors.Is(here, checkpoint.ErrBusy) {
		t.Errorf("a second run on this machine gave %v", here)
	}
	if !errors.As(elsewhere, new(*plan.RefusedError)) || !strings.Contains(elsewhere.Error(), "already running") {
		t.Errorf("a second run on another machine gave %v", elsewhere)
	}
	s.target.DrainInOrder(t, "q", 2000)
}

func TestSyncByDefault(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.options = restore.Options{SyncByDefault: true, Adopt: true}
	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "first.db")
	s.save(stored{name: "q", count: 10})
	report := s.run()
	s.target.DrainInOrder(t, "q", 10)

	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "second.db")
	want(t, "finished, seen from another machine", s.plan().AlreadyFinished, true)

	s.job.ManifestChecksum = report.Backup.ManifestChecksum
	backup := filepath.Join(s.job.Storage.Path, s.job.BackupID)
	must(t, os.Rename(backup, backup+"-away"))
	must(t, restore.Forget(t.Context(), s.job, s.store, s.options))
	must(t, os.Rename(backup+"-away", backup))
	want(t, "finished, once forgotten", s.plan().AlreadyFinished, false)
}

func TestTTLThatCannotHaveExpiredExplainsNoShortfall(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.OperatorPolicy(t, "one day", ".*", map[string]any{"message-ttl": 86_400_000})
	s.save(stored{name: "q", count: 5000, edit: func(i int, record *message.Message, properties *content.Properties) {
		if i == 0 {
			withText(content.Expiration, "86400000")(i, record, properties)
		}
	}})
	s.interrupt()
	s.purge()
	s.fail(`"q"`, "holds 0 messages", "--restart")
}
