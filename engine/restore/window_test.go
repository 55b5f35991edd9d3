package restore_test

import (
	"strings"
	"testing"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestTimeWindow(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 12_000})
	window := func(first, last int64) {
		s.job.Restore.TimeWindowStart, s.job.Restore.TimeWindowEnd = new(config.Instant(capturedAt+first)), new(config.Instant(capturedAt+last))
	}
	window(20_000, 30_000)
	s.fail("selects no message", "2027-01-15T08:00:00.000Z")

	// Only the segments that an end falls in are opened, and only those inside are needed.
	segments := s.manifest.Queues[0].Segments
	first, last := segments[0].RecordCount+5, int64(11_990)
	must(t, s.store.Delete(t.Context(), s.job.BackupID+"/"+segments[0].Key))
	window(first, last)
	opens := &watchedStore{Store: s.store}
	s.store = opens
	want(t, "planned", s.plan().Contents.TotalMessages, last-first+1)
	want(t, "segments opened", opens.segments.Load(), 2)

	s.interrupt()
	want(t, "outside the window", s.run().Queues[0].OutsideWindow, 12_000-(last-first+1))
	for i, number := range testbed.Numbers(s.target.Drain(t, "q", int(last-first+1))) {
		if number != int(first)+i {
			t.Fatalf("message %d is number %d, want %d", i, number, int(first)+i)
		}
	}
}

func TestWindowOnThePublishersClock(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 6, edit: func(i int, _ *message.Message, properties *content.Properties) {
		if i > 0 {
			properties.SetTimestamp(uint64(1_700_000_000 + i%2))
		}
	}})
	s.job.Restore.TimeField, s.job.Restore.TimeWindowEnd = config.PublishedAt, new(config.Instant(1_700_000_000_000))
	wantWords(t, strings.Join(s.run().Warnings, "\n"), "have no timestamp")
	wantSame(t, "restored", testbed.Numbers(s.target.Drain(t, "q", 2)), []int{2, 4})
}

func TestWindowOnStoredAtRestoresExactlyItsChunks(t *testing.T) {
	t.Parallel()
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), newScene(t)
	for chunk := range 10 {
		source.AppendBatch(t, official.Compression{}.None(), streamtest.Numbered(t, chunk*10, 10, 1000)...)
	}
	entries := source.Read(t)
	job := s.backupJob(source.VHost)
	job.Backup.SegmentMaxBytes = 16_000
	s.take(job)
	start, end := entries[40].StoredAt, entries[59].StoredAt
	s.job.Restore.TimeField, s.job.Restore.TimeWindowStart, s.job.Restore.TimeWindowEnd = config.StoredAt, new(config.Instant(start)), new(config.Instant(end))
	removed := 0
	for _, segment := range s.manifest.Queues[0].Segments {
		if segment.StoredAt.Last < start || segment.StoredAt.First > end {
			must(t, s.store.Delete(t.Context(), s.job.BackupID+"/"+segment.Key))
			removed++
		}
	}
	want(t, "segments that cannot be read", removed, 5)

	report := s.run()
	s.stream("events").MustHold(t, bytesOf(entries[40:60]))
	wantTrueOffsets(t, report.Queues[0].Offsets, entries[40:60], s.stream("events").Read(t))
}
