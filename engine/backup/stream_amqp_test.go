package backup_test

import (
	"strings"
	"testing"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestClosedStreamPortFallsBackToAMQPAndSaysSo(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		streamtest.New(t, f.VHost, "empty", nil)
		deep := streamtest.New(t, f.VHost, "deep", nil)
		f.Fill(t, deep.Name, 4900)
		deep.AppendBatch(t, official.Compression{}.None(), streamtest.Numbered(t, 4900, 100, 0)...)
		deep.StoreOffset(t, "app", 3)
		f.job.Source.StreamPort = testbed.FreePort(t)
		wantWords(t, strings.Join(f.plan(t).Warnings, "\n"), "read over AMQP 0-9-1", "source.stream_port")

		m := f.backUp(t)
		f.wantCaptured(t, m, deep.Name, 5000)
		f.wantCaptured(t, m, "empty", 0)
		wantWords(t, strings.Join(m.Warnings, "\n"), "read over AMQP 0-9-1", "source.stream_port")
		if protocol := entryOf(t, m, deep.Name).Protocol; protocol != archive.OverAMQP {
			t.Errorf("protocol = %q", protocol)
		}

		f.job.Backup.StreamEnabled = new(true)
		if _, err := f.try(t.Context()); err == nil {
			t.Error("stream_enabled: true fell back too")
		} else {
			wantWords(t, err.Error(), "stream_enabled is true", "rabbitmq_stream plugin")
		}
	})
}

func TestOffsetsThatAMQPLeavesOutMakeTheBackupPartial(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.job.Backup.StreamEnabled = new(false)
	shapes := map[string]struct{ before, compressed, after int }{
		"head": {0, 10, 2}, "middle": {3, 10, 2}, "single": {3, 1, 2}, "tail": {3, 10, 0},
	}
	for name, shape := range shapes {
		s := streamtest.New(t, f.VHost, name, nil)
		f.Fill(t, name, shape.before)
		s.AppendBatch(t, official.Compression{}.Gzip(), streamtest.Numbered(t, 0, shape.compressed, 0)...)
		f.Fill(t, name, shape.after)
	}

	m := f.backUp(t)
	for name, shape := range shapes {
		entry := entryOf(t, m, name)
		if entry.Status != archive.Truncated || entry.MessageCount != int64(shape.before+shape.after) {
			t.Errorf("%q is %s with %d messages", name, entry.Status, entry.MessageCount)
		}
		wantWords(t, entry.Reason, "compressed sub-batches", "stream protocol")
	}
}

func TestOffsetsThatTheBrokerTakesForItselfAreNoLossOverAMQP(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.job.Backup.StreamEnabled = new(false)
		s := streamtest.New(t, f.VHost, "events", map[string]any{"x-stream-max-segment-size-bytes": 10_000})
		for first := range 60 {
			f.Publish(t, "", s.Name, 1, testbed.Numbered(first, 1000))
		}
		if entries := s.Read(t); entries[59].Offset < 62 {
			t.Fatal("the offsets have too few holes to test")
		}
		f.wantCaptured(t, f.backUp(t), s.Name, 60)
	})
}
