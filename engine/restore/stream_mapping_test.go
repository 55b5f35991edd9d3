package restore_test

import (
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// wantTrueOffsets checks that the report gives each message's old and new offset.
func wantTrueOffsets(t *testing.T, offsets *offsets.Map, source, target []streamtest.Entry) {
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

func TestOffsetsAreMappedAndConsumersCarriedOver(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		// Small segment files make the target take up offsets for its own records.
		source := streamtest.New(t, b.VHost(t), "events", map[string]any{"x-stream-max-segment-size-bytes": 10_000})
		for i, consumer := range []string{"early", "middle", "late"} {
			source.Append(t, streamtest.Numbered(t, i*100, 100, 500)...)
			source.StoreOffset(t, consumer, int64(i*100+50))
		}
		s := newScene(t)
		s.take(s.backupJob(source.VHost))
		s.job.Restore.RateLimitMessagesPerSec = 500

		report := s.run()
		before, after := source.Read(t), s.stream("events").Read(t)
		if last := after[len(after)-1].Offset; last == 299 {
			t.Fatal("the target's offsets have no holes, so this tests too little")
		}
		wantTrueOffsets(t, report.Queues[0].Offsets, before, after)
		carried := map[string]int64{}
		for name, offset := range map[string]int64{"early": 50, "middle": 150, "late": 250} {
			carried[name] = after[slices.IndexFunc(before, func(e streamtest.Entry) bool { return e.Offset == offset })].Offset
		}
		wantSame(t, "stored offsets", s.stream("events").Status(t, "early", "middle", "late").Consumers, carried)
		wantWords(t, textOf(t, report), "Stream offsets", `offset 150 of consumer "middle" is now`)
	})
}

// takeWithConsumer backs the stream up with a consumer, "app", at that offset.
func (s *scene) takeWithConsumer(source streamtest.Stream, offset int64) {
	s.t.Helper()
	source.StoreOffset(s.t, "app", offset)
	s.take(s.backupJob(source.VHost))
}

// smallRetention keeps some hundred messages of 600 bytes.
func smallRetention() map[string]any {
	return map[string]any{"x-stream-max-segment-size-bytes": 10_000, "x-max-length-bytes": 60_000}
}

func TestAnotherPublishersEntriesAreNotTakenForThoseThatRetentionRemoved(t *testing.T) {
	t.Parallel()
	const count = 20
	s := newScene(t)
	s.takeWithConsumer(filledStream(t, testbed.Source(t).VHost(t), count, smallRetention()), count-1)
	target := streamtest.New(t, s.target, "events", smallRetention())
	s.observer.OnEvent = func(e event.Event) {
		for e.Kind == event.QueueFinished && target.Status(t).First < count {
			target.Append(t, streamtest.Numbered(t, count, count, 600)...)
		}
	}
	want(t, "found", *s.fail("Find what removed the messages").Queues[0].Found, 0)
	want(t, "stored offsets", len(target.Status(t, "app").Consumers), 0)
}

func TestAppendingToAStreamMakesNoConsumerSkip(t *testing.T) {
	t.Parallel()
	source, s := filledStream(t, testbed.Source(t).VHost(t), 10, nil), newScene(t)
	s.takeWithConsumer(source, 4)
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
	landed := map[string]int64{}
	for _, entry := range after {
		landed[string(entry.Bytes)] = entry.Offset
	}
	mapped := 0
	for _, r := range report.Offsets.Ranges {
		for i := range r.Count {
			// An approximate range may be early, but never late: a consumer would skip.
			at, found := landed[string(before[r.Source+i].Bytes)]
			if !found || at < r.Target+i || at > r.Target+i && !report.Offsets.Approximate {
				t.Fatalf("offset %d is now %d, and reported as %d", r.Source+i, at, r.Target+i)
			}
			mapped++
		}
	}
	want(t, "mapped", mapped, count)
}
