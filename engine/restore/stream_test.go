package restore_test

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/google/go-cmp/cmp"
	amqp091 "github.com/rabbitmq/amqp091-go"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// backupJob backs up a vhost into the scene's store, and sets the scene to restore it.
func (s *scene) backupJob(source *testbed.VHost) config.Job {
	job := config.Default()
	job.Mode, job.BackupID, job.Storage = config.ModeBackup, s.job.BackupID, s.job.Storage
	job.Source = &config.Source{Broker: accessTo(source), Queues: config.Selection{Vhosts: []string{source.Name}}}
	job.Backup.IncludeDefinitions = false
	s.job.Restore.VhostMapping = map[string]string{source.Name: s.target.Name}
	return job
}

func (s *scene) tryBackup(ctx context.Context, job config.Job) (*backup.Result, error) {
	return backup.Run(ctx, job, s.store, s.observer, backup.Options{})
}

func (s *scene) take(job config.Job) {
	s.t.Helper()
	result, err := s.tryBackup(s.t.Context(), job)
	must(s.t, err)
	if s.manifest = result.Manifest; s.manifest.Status != archive.Complete || s.manifest.Queues[0].Protocol == "" {
		s.t.Fatalf("the backup is %s: %+v", s.manifest.Status, s.manifest.Queues)
	}
}

func (s *scene) stream(name string) streamtest.Stream {
	return streamtest.Stream{VHost: s.target, Name: name}
}

func bytesOf(entries []streamtest.Entry) [][]byte {
	all := make([][]byte, len(entries))
	for i, entry := range entries {
		all[i] = entry.Bytes
	}
	return all
}

// wantTrueOffsets checks that the report gives each message's old and new offset.
func wantTrueOffsets(t *testing.T, offsets *restore.OffsetMap, source, target []streamtest.Entry) {
	t.Helper()
	var mapped, actual [][2]int64
	for _, r := range offsets.Ranges {
		for i := range r.Count {
			mapped = append(mapped, [2]int64{r.Source + i, r.Target + i})
		}
	}
	for i := range source {
		actual = append(actual, [2]int64{source[i].Offset, target[i].Offset})
	}
	if !slices.Equal(mapped, actual) || offsets.Approximate || offsets.Unlisted != 0 {
		t.Errorf("the offsets are not as reported: %+v", offsets)
	}
}

func TestStreamEntriesComeBackByteForByte(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), sceneOn(t, b.VHost(t))
		source.AppendOddities(t)
		// AMQP lets in more than a stream frame holds.
		source.VHost.Publish(t, "", source.Name, 2, testbed.Numbered(0, 3<<20))
		source.VHost.Declare(t, "queue", testbed.Classic, nil)
		source.VHost.Fill(t, "queue", 5)
		streamtest.New(t, source.VHost, "unused", nil)
		s.take(s.backupJob(source.VHost))
		s.job.Target.AMQPURL, s.job.Target.StreamPort = config.Secret(b.AMQPTLSURL(s.target.Name)), b.StreamTLSPort
		s.job.Target.TLS.CACert, s.job.Restore.Verify = b.Certs.CA, config.VerifyContent

		report := s.run()
		s.stream("events").MustHold(t, bytesOf(source.Read(t)))
		s.stream("unused").MustHold(t, nil)
		s.target.DrainInOrder(t, "queue", 5)
		events := report.Queues[0]
		want(t, "delivery", events.Delivery, restore.Delivery{StreamProtocol: 32})
		want(t, "verified", events.Verified, config.VerifyContent)
		want(t, "found", *events.Found, 32)
		want(t, "warnings", strings.Join(report.Warnings, "\n"), "")
	})
}

func TestOffsetsAreMappedAndConsumersCarriedOver(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		// Small segment files make the target take up offsets for its own records.
		source := streamtest.New(t, b.VHost(t), "events", map[string]any{"x-stream-max-segment-size-bytes": 10_000})
		for i, consumer := range []string{"early", "middle", "unlisted"} {
			source.Append(t, streamtest.Numbered(t, i*100, 100, 500)...)
			source.StoreOffset(t, consumer, int64(i*100+50))
		}
		s := newScene(t)
		job := s.backupJob(source.VHost)
		job.Backup.StreamConsumers = []string{"early", "middle"}
		s.take(job)
		s.job.Restore.RateLimitMessagesPerSec = 500

		report := s.run()
		before, after := source.Read(t), s.stream("events").Read(t)
		if last := after[len(after)-1].Offset; last == 299 {
			t.Fatal("the target's offsets have no holes, so this tests too little")
		}
		wantTrueOffsets(t, report.Queues[0].Offsets, before, after)
		carried := map[string]int64{}
		for name, offset := range map[string]int64{"early": 50, "middle": 150} {
			carried[name] = after[slices.IndexFunc(before, func(e streamtest.Entry) bool { return e.Offset == offset })].Offset
		}
		want(t, "stored offsets", cmp.Diff(carried, s.stream("events").Status(t, "early", "middle", "unlisted").Consumers), "")
		wantWords(t, textOf(t, report), "Stream offsets", `offset 150 of consumer "middle" is now`)
	})
}

func TestAppendingToAStreamMakesNoConsumerSkip(t *testing.T) {
	t.Parallel()
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), newScene(t)
	source.Append(t, streamtest.Numbered(t, 0, 10, 0)...)
	source.StoreOffset(t, "app", 4)
	job := s.backupJob(source.VHost)
	job.Backup.StreamConsumers = []string{"app"}
	s.take(job)
	target := streamtest.New(t, s.target, "events", nil)
	target.Append(t, streamtest.Numbered(t, 100, 3, 0)...)
	s.fail("is not empty", "3 messages")

	s.job.Restore.OnNonemptyQueue = config.NonemptyAppend
	report := s.run()
	wantTrueOffsets(t, report.Queues[0].Offsets, source.Read(t), target.Read(t)[3:])
	want(t, "stored offsets", len(target.Status(t, "app").Consumers), 0)
	wantWords(t, strings.Join(report.Warnings, "\n"), `offset 4 of consumer "app" is now 7`, "would skip")

	s.options.Restart = true
	s.run()
	want(t, "entries after a restart", len(target.Read(t)), 23)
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

func TestSuperStreamComesBackWithItsPartitions(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	env := streamtest.Environment(t, source)
	must(t, env.DeclareSuperStream("orders", official.NewBindingsOptions([]string{"west", "east", "north"})))
	partitions, err := env.QueryPartitions("orders")
	must(t, err)
	must(t, env.Close())
	source.Publish(t, "orders", "east", 4, testbed.Numbered(0, 0))
	source.Publish(t, "orders", "north", 2, testbed.Numbered(4, 0))
	s.backUp(source)
	s.run()

	env = streamtest.Environment(t, s.target)
	defer func() { must(t, env.Close()) }()
	restored, err := env.QueryPartitions("orders")
	must(t, err)
	want(t, "partitions", cmp.Diff(partitions, restored), "")
	for _, partition := range partitions {
		s.stream(partition).MustHold(t, bytesOf(streamtest.Stream{VHost: source, Name: partition}.Read(t)))
	}
}

func TestFilterValuesOfAMQPPublishersStillFilter(t *testing.T) {
	t.Parallel()
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), newScene(t)
	source.VHost.Publish(t, "", source.Name, 3, func(i int) amqp091.Publishing {
		return amqp091.Publishing{Body: testbed.Body(i, 0), Headers: []amqp091.Table{nil, {"x-stream-filter-value": "emea"}, nil}[i]}
	})
	s.take(s.backupJob(source.VHost))
	want(t, "backup's warnings", strings.Join(s.manifest.Warnings, "\n"), "")
	s.run()
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	filter := amqp091.Table{"x-stream-offset": "first", "x-stream-filter": "emea"}
	must(t, testbed.Consume(ctx, s.target.Channel(t), "events", 1, filter, func(amqp091.Delivery) {}))
}

func TestEntriesAreConvertedWhereTheyMustBe(t *testing.T) {
	t.Parallel()
	source := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil)
	source.Append(t, streamtest.Encode(t, &amqp.Message{
		Properties: &amqp.MessageProperties{MessageID: amqp.UUID{1}, Subject: new("lost")}, Data: [][]byte{[]byte("first")},
	}), []byte("not AMQP"))

	for name, c := range map[string]struct {
		arrange func(s *scene)
		reason  string
	}{
		"port closed":    {func(s *scene) { s.job.Target.StreamPort = testbed.FreePort(s.t) }, "target.stream_port"},
		"another's port": {func(s *scene) { s.job.Target.StreamPort = source.VHost.Broker.StreamPort }, "another cluster's"},
		"into a queue": {func(s *scene) {
			s.target.Declare(s.t, "events", testbed.Quorum, nil)
			s.job.Restore.CreateMissingQueues = false
		}, "not a stream"},
		"into a queue that only AMQP shows": {func(s *scene) {
			s.target.Declare(s.t, "events", testbed.Classic, nil)
			s.withoutManagement()
		}, "not a stream"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.take(s.backupJob(source.VHost))
			c.arrange(s)
			wantWords(t, textOf(t, s.plan()), "converted to AMQP 0-9-1", c.reason, "subject", "consumers' offsets")
			want(t, "converted", s.run().Queues[0].Delivery.Converted, 2)

			var got []amqp091.Delivery
			if c.reason == "not a stream" {
				got = s.target.Drain(t, "events", 2)
			} else {
				got = s.target.ReadStream(t, "events", 2)
			}
			want(t, "id", got[0].MessageId, "urn:uuid:01000000-0000-0000-0000-000000000000")
			want(t, "bodies", string(bytes.Join([][]byte{got[0].Body, got[1].Body}, []byte(", "))), "first, not AMQP")
		})
	}
}

func TestEntriesAreMappedAmongAnotherPublishers(t *testing.T) {
	t.Parallel()
	const count = 2000
	source, s := filledStream(t, testbed.Source(t).VHost(t), count, nil), newScene(t)
	s.take(s.backupJob(source.VHost))
	target := streamtest.New(t, s.target, "events", nil)
	s.job.Restore.Verify = config.VerifyContent
	s.after(1, func() { s.target.Publish(t, "", target.Name, 50, testbed.Numbered(count, 0)) })

	report := s.run().Queues[0]
	want(t, "found", *report.Found, count)
	want(t, "verified", report.Verified, config.VerifyContent)
	before, after := source.Read(t), target.Read(t)
	want(t, "entries", len(after), count+50)
	for _, r := range report.Offsets.Ranges {
		for i := range r.Count {
			if !report.Offsets.Approximate && !bytes.Equal(before[r.Source+i].Bytes, after[r.Target+i].Bytes) {
				t.Fatalf("offset %d is not now %d", r.Source+i, r.Target+i)
			}
		}
	}
}

func TestStreamReachesAVhostThatTheRestoreCreates(t *testing.T) {
	t.Parallel()
	source := filledStream(t, testbed.Source(t).VHost(t), 10, nil)
	s := sceneOn(t, testbed.Target(t).ExpectVHost(t, testbed.UniqueName("new")))
	s.backUp(source.VHost)
	want(t, "sent as they are", s.run().Queues[0].Delivery.StreamProtocol, 10)
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))
}

func TestPlanRefusesAStreamThatTheUserCannotWrite(t *testing.T) {
	t.Parallel()
	source, s := streamtest.New(t, testbed.Source(t).VHost(t), "events", nil), newScene(t)
	source.VHost.Fill(t, source.Name, 3)
	s.take(s.backupJob(source.VHost))
	target := streamtest.New(t, s.target, "events", nil)
	s.job.Target.AMQPURL = config.Secret(s.target.URLFor(s.target.User(t, testbed.Permissions{Configure: ".*", Write: "^$", Read: ".*"})))
	s.fail("lacks read or write permission")
	s.withoutManagement()
	s.fail("lacks read or write permission")
	target.MustHold(t, nil)
}
