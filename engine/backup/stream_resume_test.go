package backup_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestStreamResumesAfterItsLastSegment(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, f *fixture, streamProtocol bool) {
		s := streamtest.New(t, f.VHost, "events", nil)
		s.AppendBatch(t, official.Compression{}.None(), streamtest.Numbered(t, 0, 1000, 100)...)
		f.job.BackupID, f.job.Backup.SegmentMaxBytes = testbed.UniqueName("b"), 20_000
		f.failAt(t, "segment-0003")

		f.store = hookedStore{f.store, func(_ context.Context, key string) error {
			if strings.Contains(key, "segment-0001") || strings.Contains(key, "segment-0002") {
				t.Errorf("%s is written again", key)
			}
			return nil
		}}
		if m := f.backUp(t); streamProtocol {
			f.wantEntries(t, m, s.Name, s.Read(t))
		} else {
			f.wantCaptured(t, m, s.Name, 1000)
		}
		wantWords(t, f.log.String(), "resuming the stream")
	})
}

func TestHeadRemovedBetweenTwoRunsIsAGap(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	s := streamtest.New(t, f.VHost, "events", map[string]any{"x-max-length-bytes": 200_000, "x-stream-max-segment-size-bytes": 20_000})
	s.Append(t, streamtest.Numbered(t, 0, 100, 1000)...)
	before := s.Read(t)
	f.job.BackupID, f.job.Backup.SegmentMaxBytes = testbed.UniqueName("b"), 20_000
	f.failAt(t, "segment-0002")

	published := 100
	for ; s.Status(t).First <= 100; published += 50 {
		s.Append(t, streamtest.Numbered(t, published, 50, 1000)...)
	}
	m := f.backUp(t)
	entry, kept := entryOf(t, m, s.Name), f.entriesIn(t, m, s.Name)
	firstRun := entry.Segments[0].RecordCount
	gap := manifest.Range{First: firstRun, Last: kept[firstRun].Offset - 1}
	if diff := cmp.Diff([]manifest.Range{gap}, entry.Stream.Gaps); diff != "" || gap.Last < 100 {
		t.Errorf("gap %v: %s", gap, diff)
	}
	if !cmp.Equal(before[:firstRun], kept[:firstRun]) || entry.MessageCount != int64(published)-(gap.Last-gap.First+1) {
		t.Errorf("%d messages of %d are kept around the gap %v", entry.MessageCount, published, gap)
	}
	if m.Status != manifest.Partial {
		t.Errorf("the backup is %s", m.Status)
	}
	wantWords(t, entry.Reason, "retention removed", "lengthen")
}

func TestRecreatedStreamIsNotSplicedOntoTheOld(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		streamProtocol, recreated bool
	}{"stream protocol": {true, true}, "AMQP": {false, true}, "AMQP, only longer": {false, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
				f := newFixture(t, b)
				s := streamtest.New(t, f.VHost, "events", nil)
				f.Publish(t, "", s.Name, 100, testbed.Numbered(0, 1000))
				f.job.BackupID, f.job.Backup.SegmentMaxBytes, f.job.Backup.StreamEnabled = testbed.UniqueName("b"), 20_000, &c.streamProtocol
				f.failAt(t, "segment-0002")
				if !c.streamProtocol {
					awaitClock(t, time.Now().Add(2*time.Second)) // AMQP tells the streams apart by time, and no more finely than this.
				}
				if c.recreated {
					f.deleteStream(t, s.Name)
					streamtest.New(t, f.VHost, s.Name, nil)
				}
				f.Publish(t, "", s.Name, 100, testbed.Numbered(100, 1000))

				m := f.backUp(t)
				if !c.recreated {
					f.wantCaptured(t, m, s.Name, 200)
					return
				}
				entry := entryOf(t, m, s.Name)
				if entry.Status != manifest.Truncated || len(entry.Segments) != 1 {
					t.Errorf("the stream is %s with %d segments", entry.Status, len(entry.Segments))
				}
				wantWords(t, entry.Reason, "created again")
			})
		})
	}
}
