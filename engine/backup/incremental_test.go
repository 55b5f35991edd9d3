package backup_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// growingStream is a stream of numbered messages, with an incremental job whose segments end inside chunks.
type growingStream struct {
	streamtest.Stream

	count int
}

func newGrowingStream(t *testing.T, f *fixture, args map[string]any) *growingStream {
	t.Helper()
	f.job.Backup.Incremental, f.job.Backup.SegmentMaxBytes, f.job.Backup.Compression = true, 30_000, config.NoCompression
	return &growingStream{Stream: streamtest.New(t, f.VHost, "events", args)}
}

func (s *growingStream) grow(t *testing.T, count int) {
	t.Helper()
	s.VHost.Publish(t, "", s.Name, count, testbed.Numbered(s.count, 1000))
	s.count += count
}

// backUpWhole checks that a new backup has exactly what the stream has.
func (f *fixture) backUpWhole(t *testing.T, s *growingStream) *manifest.Manifest {
	t.Helper()
	m := f.backUp(t)
	f.wantEntries(t, m, s.Name, s.Read(t))
	return m
}

func (f *fixture) wantReferred(t *testing.T, m *manifest.Manifest, messages int64) {
	t.Helper()
	if got := m.Referred().Messages; got != messages {
		t.Fatalf("the backup refers to %d of its %d messages, want %d\n%s", got, m.TotalMessages, messages, f.log.String())
	}
}

func TestThirtyNightsStoreLittleMoreThanTheFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	s := newGrowingStream(t, f, nil)
	s.grow(t, 400)
	s.StoreOffset(t, "early", 7)
	nights := []*manifest.Manifest{f.backUp(t)}
	for len(nights) < 30 {
		s.grow(t, s.count/100)
		previous, m := nights[len(nights)-1], f.backUp(t)
		f.wantReferred(t, m, previous.TotalMessages)
		if m.CreatedAt < previous.CompletedAt {
			t.Fatalf("%s is dated by the segments that it refers to", m.BackupID)
		}
		nights = append(nights, m)
	}

	entries, stored := s.Read(t), int64(0)
	for _, m := range nights {
		f.wantEntries(t, m, s.Name, entries[:m.TotalMessages])
		for object, err := range f.store.List(t.Context(), m.BackupID+"/queues/") {
			must(t, err)
			stored += object.Size
		}
	}
	if first := nights[0]; stored*10 >= first.TotalBytes*14 || first.FormatVersion != 1 || int(nights[29].TotalMessages) != s.count {
		t.Errorf("30 nights store %d bytes, and the first %d in version %d", stored, first.TotalBytes, first.FormatVersion)
	}

	s.StoreOffset(t, "late", 9)
	if planned := f.plan(t).Queues[0]; planned.Base != nights[29].BackupID || planned.ReusedMessages != int64(s.count) {
		t.Errorf("the plan has %+v", planned)
	}
	if diff := cmp.Diff(map[string]int64{"early": 7, "late": 9}, entryOf(t, f.backUpWhole(t, s), s.Name).Stream.ConsumerOffsets); diff != "" {
		t.Error(diff)
	}
	if marks := storagetest.Keys(t, f.store, ".in-use/"); len(marks) > 0 {
		t.Errorf("the jobs left %q", marks)
	}
}

func TestAnIncrementHasExactlyWhatRetentionHasLeft(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		s := newGrowingStream(t, f, map[string]any{"x-max-length-bytes": 200_000, "x-stream-max-segment-size-bytes": 20_000})
		// Each batch fills a file of the stream, and retention runs when the next is begun.
		growUntil := func(first int64) {
			for s.Status(t).First < first {
				s.AppendBatch(t, official.Compression{}.None(), streamtest.Numbered(t, s.count, 23, 1000)...)
				s.count += 23
			}
		}
		// Retention may still be at work, so a backup counts once the stream has stood still around it.
		settled := func() (m *manifest.Manifest) {
			for {
				before := s.Status(t).First
				m = f.backUp(t)
				if entries := s.Read(t); s.Status(t).First == before {
					f.wantEntries(t, m, s.Name, entries)
					return m
				}
			}
		}
		growUntil(1)
		settled()
		for range 3 {
			growUntil(s.Status(t).First + 40)
			m := settled()
			segments := entryOf(t, m, s.Name).Segments
			if m.Status != manifest.Complete || m.Referred().Segments == 0 || segments[0].Offsets.First > s.Status(t).First+1 {
				t.Fatalf("the backup is %s, with the segments %+v\n%s", m.Status, segments, f.log.String())
			}
		}
		growUntil(int64(s.count) + 50)
		if m := settled(); m.Status != manifest.Complete {
			t.Errorf("a stream that has none of the earlier messages gave a %s backup", m.Status)
		}
	})
}

func TestAStreamIsReadWholeOnAnyDoubt(t *testing.T) {
	t.Parallel()
	for why, spoil := range map[string]func(t *testing.T, f *fixture, s *growingStream, segment string){
		"is not the stream": func(t *testing.T, f *fixture, s *growingStream, _ string) {
			f.deleteStream(t, s.Name)
			s.Stream, s.count = streamtest.New(t, f.VHost, s.Name, nil), 0
			s.grow(t, 70)
		},
		"is missing": func(t *testing.T, f *fixture, _ *growingStream, segment string) {
			must(t, f.store.Delete(t.Context(), segment))
		},
		"the manifest says": func(t *testing.T, f *fixture, _ *growingStream, segment string) {
			must(t, storage.PutBytes(t.Context(), f.store, segment, []byte("cut")))
		},
		"recipients": func(t *testing.T, f *fixture, _ *growingStream, _ string) {
			key, err := age.GenerateHybridIdentity()
			must(t, err)
			f.job.Encryption = config.Encryption{Recipients: []string{key.Recipient().String()}, Identity: config.Secret(key.String())}
		},
		"did not read it over the stream protocol": func(t *testing.T, f *fixture, _ *growingStream, _ string) {
			job := f.job
			f.job.Backup.Incremental, f.job.Backup.StreamEnabled = false, new(false)
			f.backUp(t)
			f.job = job
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testbed.Source(t))
			s := newGrowingStream(t, f, nil)
			s.grow(t, 70)
			first := f.backUp(t)
			spoil(t, f, s, first.BackupID+"/"+entryOf(t, first, s.Name).Segments[1].Key)
			if planned := f.plan(t).Queues[0]; planned.Base != "" {
				t.Errorf("the plan has %+v", planned)
			}
			f.wantReferred(t, f.backUpWhole(t, s), 0)
			wantWords(t, f.log.String(), why)
		})
	}
}

func TestAResumedIncrementChecksItsReferencesAgain(t *testing.T) {
	t.Parallel()
	for _, baseStays := range []bool{true, false} {
		t.Run(fmt.Sprint("the base stays: ", baseStays), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testbed.Source(t))
			s := newGrowingStream(t, f, nil)
			s.grow(t, 40)
			first := f.backUp(t)
			s.grow(t, 70)
			f.job.BackupID = testbed.UniqueName("b")
			f.failAt(t, "segment-0004")

			referred := first.TotalMessages
			if !baseStays {
				must(t, f.store.Delete(t.Context(), first.BackupID+"/"+manifest.FileName)) // A prune has begun.
				referred = 0
			}
			healthy := f.store
			f.store = hookedStore{healthy, func(_ context.Context, key string) error {
				marks := storagetest.Keys(t, healthy, ".in-use/"+first.BackupID+"/")
				if strings.HasSuffix(key, manifest.FileName) && baseStays && len(marks) != 1 {
					t.Errorf("at the commit, the base has the marks %q", marks)
				}
				return nil
			}}
			f.wantReferred(t, f.backUpWhole(t, s), referred)
			if resumed := strings.Contains(f.log.String(), "resuming the stream"); resumed != baseStays {
				t.Errorf("the log is:\n%s", f.log.String())
			}
		})
	}
}

func TestLongRunsOfSmallSegmentsAreReadAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	s := newGrowingStream(t, f, nil)
	for _, maxBytes := range []int64{30_000, 1, 30_000} {
		f.job.Backup.SegmentMaxBytes = maxBytes
		s.grow(t, 70)
		if maxBytes == 1 {
			s.StoreOffset(t, "app", 1)
			f.backUpWhole(t, s)
			s.StoreOffset(t, "app", 2)
			// These make the large segments that follow the run.
			s.VHost.Publish(t, "", s.Name, 2, testbed.Numbered(0, 10_000))
		}
		f.backUpWhole(t, s)
	}
	entry := entryOf(t, f.backUpWhole(t, s), s.Name)
	if len(entry.Segments) > 12 || entry.Stream.ConsumerOffsets["app"] != 2 || entry.Referred().Messages != entry.MessageCount {
		t.Errorf("the stream has %d segments, and the offsets %v", len(entry.Segments), entry.Stream.ConsumerOffsets)
	}
}

func TestACycleRefersToThePreviousOne(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	f.pace.CycleSegments = 3
	s := newGrowingStream(t, f, nil)
	s.grow(t, 2)
	stop := f.follow(t)
	for range f.pace.CycleSegments { // Each message gets a segment, and the last of them ends the cycle.
		f.awaitRunning(t, int64(s.count))
		s.grow(t, 1)
	}
	f.awaitManifest(t, func(m *manifest.Manifest) bool {
		return m.BackupID != f.job.BackupID && m.TotalMessages == int64(s.count)
	})
	m := stop()
	f.wantEntries(t, m, s.Name, s.Read(t))
	if referred := m.Referred(); referred.Messages < 2 || !slices.Equal(referred.Holders, []string{f.job.BackupID}) {
		t.Errorf("%s refers to %+v", m.BackupID, referred)
	}
}
