package backup_test

import (
	"fmt"
	"strings"
	"testing"

	codec "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestClosedStreamPortFallsBackToAMQPAndSaysSo(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		deep := streamtest.New(t, f.VHost, "deep", nil)
		f.Fill(t, deep.Name, 4900)
		deep.AppendBatch(t, official.Compression{}.None(), streamtest.Numbered(t, 4900, 100, 0)...)
		f.job.Source.StreamPort = testbed.FreePort(t)
		wantWords(t, strings.Join(f.plan(t).Warnings, "\n"), "read over AMQP 0-9-1", "source.stream_port")

		m := f.backUp(t)
		wantShortStream(t, m, deep.Name, reason.Converted, 5000)
		wantWords(t, strings.Join(m.Warnings, "\n"), "read over AMQP 0-9-1", "source.stream_port")
		if protocol := entryOf(t, m, deep.Name).Protocol; protocol != manifest.OverAMQP {
			t.Errorf("protocol = %q", protocol)
		}

		f.loginAs(f.User(t, testbed.FullAccess, "management"))
		wantShortStream(t, f.backUp(t), deep.Name, reason.Converted, 5000)

		f.job.Backup.StreamEnabled = new(false)
		f.wantCaptured(t, f.backUp(t), deep.Name, 5000)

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
	// Where there are other replicas, a count that is too high could also be a lag.
	limited := streamtest.New(t, f.VHost, "head-with-a-limit", map[string]any{"x-max-age": "7D", "x-initial-cluster-size": 1})
	limited.AppendBatch(t, official.Compression{}.Gzip(), streamtest.Numbered(t, 0, 10, 0)...)
	f.Fill(t, limited.Name, 2)
	tracked := streamtest.New(t, f.VHost, "ends-in-an-offset", map[string]any{"x-initial-cluster-size": 1})
	f.Fill(t, tracked.Name, 2)
	tracked.StoreOffset(t, "app", 1)
	f.WaitDepth(t, tracked.Name, 3)
	streamtest.New(t, f.VHost, "empty", nil)

	m := f.backUp(t)
	wantShortStream(t, m, limited.Name, reason.Undelivered, 2)
	wantShortStream(t, m, tracked.Name, reason.Undelivered, 2)
	f.wantCaptured(t, m, "empty", 0)
	for name, shape := range shapes {
		entry := entryOf(t, m, name)
		if entry.Status != manifest.Truncated || entry.MessageCount != int64(shape.before+shape.after) {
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

func TestTrimmedStreamIsCompleteOverAMQP(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.job.Backup.StreamEnabled = new(false)
		s := streamtest.New(t, f.VHost, "events", map[string]any{"x-max-length-bytes": 60_000, "x-stream-max-segment-size-bytes": 10_000})
		for s.Status(t).First == 0 {
			f.Publish(t, "", s.Name, 20, testbed.Numbered(0, 600))
		}
		if entry := entryOf(t, f.backUp(t), s.Name); entry.Status != manifest.Captured || entry.MessageCount != int64(len(s.Read(t))) {
			t.Errorf("the stream is %s (%s) with %d messages", entry.Status, entry.Reason, entry.MessageCount)
		}
	})
}

func TestAttachedNamedConsumerIsNamedOverAMQP(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.job.Backup.StreamEnabled = new(false)
	f.Fill(t, streamtest.New(t, f.VHost, "events", nil).Name, 3)
	env := streamtest.Environment(t, f.VHost)
	defer func() { must(t, env.Close()) }()
	active := official.NewSingleActiveConsumer(func(string, bool) official.OffsetSpecification { return official.OffsetSpecification{}.First() })
	_, err := env.NewConsumer("events", func(official.ConsumerContext, *codec.Message) {},
		official.NewConsumerOptions().SetConsumerName("billing").SetSingleActiveConsumer(active))
	must(t, err)
	testbed.Eventually(t, func() error {
		if entry := entryOf(t, f.backUp(t), "events"); entry.ReasonCode != reason.OffsetsUnread || !strings.Contains(entry.Reason, "billing") {
			return fmt.Errorf("the stream is %s (%s)", entry.Status, entry.Reason)
		}
		return nil
	})
}

func TestStreamReplacedAtOnceIsNoticedOverAMQP(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.makeContinuous()
	link := proxy.New(t, f.Broker.AMQPPort)
	f.job.Backup.StreamEnabled, f.job.Source.AMQPURL = new(false), config.Secret(f.URLVia(link.Port()))
	f.Fill(t, streamtest.New(t, f.VHost, "events", nil).Name, 5)
	stop := f.follow(t)
	f.awaitRunning(t, 5)
	link.Refuse()
	link.DropAll()
	f.deleteStream(t, "events")
	f.Publish(t, "", streamtest.New(t, f.VHost, "events", nil).Name, 9, testbed.Numbered(100, 0))
	link.Heal()
	wantShortStream(t, stop(), "events", reason.Replaced, 5)
}
