package restore_test

import (
	"os"
	"strings"
	"testing"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// ageing is retention that would explain any shortfall, and removes nothing during a test.
var ageing = map[string]any{"x-max-age": "7D"}

// sceneWithStream has a backup of the stream "events".
func sceneWithStream(t *testing.T, count int, args map[string]any) (*scene, [][]byte) {
	t.Helper()
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", args), newScene(t)
	entries := streamtest.Numbered(t, 0, count, 0)
	source.AppendBatch(t, official.Compression{}.Lz4(), entries...)
	s.take(s.backupJob(source.VHost))
	return s, entries
}

func TestStreamDeletedAfterAnInterruptStartsAgain(t *testing.T) {
	t.Parallel()
	for name, redeclared := range map[string]bool{"and missing": false, "and declared again": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, entries := sceneWithStream(t, 10_000, ageing)
			s.interrupt()
			s.deleteQueue("events")
			if redeclared {
				streamtest.New(t, s.target, "events", ageing)
			}
			report := s.run()
			want(t, "resumed", report.Queues[0].Resumed, 0)
			wantWords(t, strings.Join(report.Warnings, "\n"), "restored from the start")
			s.stream("events").MustHold(t, entries)
		})
	}
}

func TestPlanRefusesToResumeIntoAnotherStream(t *testing.T) {
	t.Parallel()
	s, _ := sceneWithStream(t, 10_000, ageing)
	s.interrupt()
	s.deleteQueue("events")
	others := streamtest.Numbered(t, 0, 3, 0)
	streamtest.New(t, s.target, "events", ageing).Append(t, others...)
	want(t, "refused by the plan", s.fail("not the one that this job began", "delete it").Plan != nil, true)
	s.stream("events").MustHold(t, others)
}

func TestRetentionDoesNotExplainAStreamReplacedDuringTheRestore(t *testing.T) {
	t.Parallel()
	s, entries := sceneWithStream(t, 100, ageing)
	finished, replaced := make(chan struct{}), make(chan struct{})
	s.observer.OnEvent = func(e event.Event) {
		if e.Kind == event.QueueFinished {
			close(finished)
			<-replaced
		}
	}
	outcome := make(chan error, 1)
	go func() {
		_, err := s.try(t.Context())
		outcome <- err
	}()
	select {
	case <-finished:
	case err := <-outcome:
		t.Fatal(err)
	}
	s.deleteQueue("events")
	streamtest.New(t, s.target, "events", ageing)
	close(replaced)
	if err := <-outcome; err == nil || !strings.Contains(err.Error(), "not the one that this job began") {
		t.Fatalf("the restore ended with %v", err)
	}

	s.unhook()
	s.run()
	s.stream("events").MustHold(t, entries)
}

func TestStreamStartedAfterTheLastSyncResumesWithoutRepeats(t *testing.T) {
	t.Parallel()
	s, entries := sceneWithStream(t, 3000, nil)
	s.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite}
	s.job.OffsetStorage.S3Key, s.job.OffsetStorage.SyncIntervalSecs = ".state/offsets.db", 3600
	s.job.Restore.RateLimitMessagesPerSec = 200
	s.signalChild(1, 0, os.Kill, "XDG_STATE_HOME="+t.TempDir())
	// It is now deeper than the job alone could have made it.
	s.stream("events").Append(t, entries...)

	s.unhook()
	want(t, "found", *s.run().Queues[0].Found, 3000)
	want(t, "entries", len(s.stream("events").Read(t)), 6000)
}

func TestRestoringAnEndedCycleNamesTheNext(t *testing.T) {
	t.Parallel()
	s, _ := sceneWithStream(t, 3, nil)
	must(t, s.store.Delete(t.Context(), s.job.BackupID+"/manifest.json"))
	backups, err := archive.New(s.store, s.job.Encryption)
	must(t, err)
	s.manifest.ContinuedAs = archive.NextCycle(s.job.BackupID)
	_, err = backups.NewDraft(s.job.BackupID, archive.WriteOptions{}).Commit(t.Context(), s.manifest)
	must(t, err)
	wantWords(t, strings.Join(s.plan().Warnings, "\n"), `newer messages are in "b.cycle-2"`)
}
