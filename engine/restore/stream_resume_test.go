package restore_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/event"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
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
	want(t, "status", s.fail("was replaced since this job began", "Delete the stream").Status, restorereport.Refused)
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
		t.Fatalf("the restore ended with %v before its stream had finished", err)
	}
	s.deleteQueue("events")
	streamtest.New(t, s.target, "events", ageing)
	close(replaced)
	if err := <-outcome; err == nil || !strings.Contains(err.Error(), "was replaced since this job began") {
		t.Fatalf("the restore ended with %v", err)
	}

	s.unhook()
	s.run()
	s.stream("events").MustHold(t, entries)
}

func TestStreamStartedAfterTheLastSyncResumesWithoutRepeats(t *testing.T) {
	t.Parallel()
	s, entries := sceneWithStream(t, 3000, nil)
	s.syncEvery(3600)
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
	s.manifest.ContinuedAs = catalog.NextCycle(s.job.BackupID)
	_, err = backups.NewDraft(s.job.BackupID, archive.WriteOptions{}).Commit(t.Context(), s.manifest)
	must(t, err)
	wantWords(t, strings.Join(s.plan().Warnings, "\n"), `newer messages are in "b.cycle-2"`)
}

func TestKilledStreamRestoreRepeatsNothing(t *testing.T) {
	t.Parallel()
	const count = 20_000
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), newScene(t)
	entries := streamtest.Numbered(t, 0, count, 0)
	for batch := range slices.Chunk(entries, count/2) {
		source.AppendBatch(t, official.Compression{}.Zstd(), batch...)
		source.StoreOffset(t, "app", 12_000)
	}
	job := s.backupJob(source.VHost)
	job.Backup.StreamConsumers, job.Backup.SegmentMaxBytes = []string{"app"}, 100_000
	s.take(job)

	s.job.Restore.RateLimitMessagesPerSec = 2000
	for i, signal := range []os.Signal{os.Kill, os.Interrupt, os.Kill} {
		// The checkpoint is then behind what the stream has.
		s.signalChild(1, time.Duration(100+100*i)*time.Millisecond, signal)
	}
	s.unhook()
	report := s.run()
	s.stream("events").MustHold(t, entries)
	want(t, "resumed", report.Queues[0].Resumed > 0, true)
	wantTrueOffsets(t, report.Queues[0].Offsets, source.Read(t), s.stream("events").Read(t))
	want(t, "stored offset", s.stream("events").Status(t, "app").Consumers["app"], 11_999)
}

func TestStreamIsNotConvertedForOneFailedDial(t *testing.T) {
	t.Parallel()
	s, entries := sceneWithStream(t, 10, nil)
	link := proxy.New(t, s.target.Broker.StreamPort)
	s.job.Target.StreamPort = link.Port()
	link.DropAfter(proxy.ToServer, 1)
	want(t, "ways", s.run().Queues[0].Delivery, restorereport.Delivery{StreamProtocol: 10})
	s.stream("events").MustHold(t, entries)
}
