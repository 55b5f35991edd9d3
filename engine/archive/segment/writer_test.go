package segment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestRecordsOfEverySizeComeBackInEveryFormat(t *testing.T) {
	t.Parallel()
	records := at.Messages(3000)
	for i, size := range []int{0, storage.BufferBytes - 64, storage.BufferBytes, segment.BlockBytes, 3*segment.BlockBytes + 1} {
		records[i*500].Body = at.Noise(size)
	}
	records[7] = message.Message{Kind: message.FromStream, CapturedAt: at.Epoch, Offset: 1 << 40, StoredAt: -1, Body: []byte("not AMQP")}
	public, private := at.NewKey()
	both := config.Encryption{Recipients: public.Recipients, Identity: private.Identity}

	for compression, extension := range map[config.Compression]string{config.Zstd: ".zst", config.LZ4: ".lz4", config.NoCompression: ""} {
		for suffix, encryption := range map[string]config.Encryption{"": {}, ".age": both} {
			t.Run(string(compression)+suffix, func(t *testing.T) {
				t.Parallel()
				a := at.Must(archive.New(memory.New(), encryption))
				b := at.WriteBackup(t, a, "b", archive.WriteOptions{Compression: compression, MaxBytes: 2 * segment.BlockBytes}, records)
				at.WantEqual(t, "key", b.Manifest.Queues[0].Segments[0].Key, "queues/%2f/orders/segment-0001"+extension+suffix)
				at.WantRecords(t, a, "b", records)
				at.WantEqual(t, "damage", at.Must(b.Validate(t.Context(), true)).Damage, nil)
			})
		}
	}
}

func TestASegmentOfManyFramesIsAnOrdinaryFile(t *testing.T) {
	t.Parallel()
	records := at.Messages(40_000)
	files := map[config.Compression][]byte{}
	for _, compression := range at.Compressions {
		store := memory.New()
		stored := at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{Compression: compression}, records).Manifest.Queues[0].Segments[0]
		files[compression] = at.ReadKey(t, store, "b/"+stored.Key)
		at.WantEqual(t, "checksum", stored.Checksum, manifest.Checksum(files[compression]))
	}

	plain := files[config.NoCompression]
	decoder := at.Must(zstd.NewReader(nil))
	defer decoder.Close()
	if len(plain) < 2*segment.BlockBytes || !bytes.Equal(at.Must(decoder.DecodeAll(files[config.Zstd], nil)), plain) {
		t.Error("the zstd file does not hold the records")
	}
	if !bytes.Equal(at.Must(io.ReadAll(lz4.NewReader(bytes.NewReader(files[config.LZ4])))), plain) {
		t.Error("the lz4 file does not hold the records")
	}
}

func TestSegmentsRotateBeforeTheyPassTheirSize(t *testing.T) {
	t.Parallel()
	records := at.Messages(200)
	records[50].Body = at.Noise(5000)
	a := at.Plain(memory.New())
	b := at.WriteBackup(t, a, "b", archive.WriteOptions{MaxBytes: 1000}, records)
	for i, stored := range b.Manifest.Queues[0].Segments {
		if stored.Sequence != i+1 || stored.UncompressedBytes > 1000 && stored.RecordCount != 1 {
			t.Errorf("segment %d is %+v", i, stored)
		}
	}
	at.WantRecords(t, a, "b", records)
}

func TestAnIdleSegmentRotatesOnTime(t *testing.T) {
	t.Parallel()
	stored := make(chan manifest.Segment, 2)
	d := at.Plain(memory.New()).NewDraft("b", archive.WriteOptions{MaxInterval: time.Millisecond})
	w := d.NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{FirstSequence: 7, OnStored: func(s manifest.Segment) error {
		stored <- s
		return nil
	}})
	for _, sequence := range []int{7, 8} {
		at.AppendAll(t, w, at.Messages(1))
		at.WantEqual(t, "sequence", await(t, stored).Sequence, sequence)
	}
	at.WantEqual(t, "segments that the writer keeps too", len(at.Must(w.Close())), 0)
}

func TestASegmentsSummaryDescribesItsRecords(t *testing.T) {
	t.Parallel()
	records := at.Messages(3)
	records[0].Exchange, records[0].Body = nil, at.Noise(100)
	records[1].Properties = at.Properties(func(p *content.Properties) {
		p.SetTimestamp(20)
		p.SetText(content.UserID, []byte("billing"))
		p.SetText(content.Expiration, []byte("1000"))
	})
	records[2].Properties = at.Properties(func(p *content.Properties) {
		p.SetTimestamp(10)
		p.SetHeaders(content.Table{}.With(content.StreamOffsetHeader, content.Value{Kind: content.Uint8, Data: []byte{9}}))
	})
	got := at.WriteQueue(t, at.Plain(memory.New()).NewDraft("b", archive.WriteOptions{}), "q", records).Segments[0]
	at.WantEqual(t, "summary", got, manifest.Segment{
		Object: got.Object, Sequence: 1, RecordCount: 3, BodyBytes: 140, LargestMessage: 100,
		UserIDs: []string{"billing"}, Exchanges: []string{"", "orders"}, ExpiringCount: 1, TimestampedCount: 2,
		BackedUpAt: manifest.Range{First: at.Epoch, Last: at.Epoch + 2}, Timestamps: &manifest.Range{First: 10_000, Last: 20_000}, Offsets: &manifest.Range{First: 9, Last: 9},
	})
}

func TestTakenNumbersAreSkippedInOneStep(t *testing.T) {
	t.Parallel()
	store := memory.New()
	for sequence := 1; sequence <= 500; sequence++ {
		at.PutKey(t, store, "b/queues/%2f/orders/"+manifest.SegmentName(sequence)+".zst", []byte("earlier"))
	}
	var creates atomic.Int64
	a := at.Plain(at.Hooked{Store: store, Before: func(_ context.Context, request, key string) error {
		if request == "create" && strings.Contains(key, "segment") {
			creates.Add(1)
		}
		return nil
	}})
	records := at.Messages(20)
	segments := at.WriteBackup(t, a, "b", archive.WriteOptions{MaxBytes: 1}, records).Manifest.Queues[0].Segments
	if segments[0].Sequence != 501 || creates.Load() > 20+segment.TransfersAtOnce {
		t.Errorf("started at %d, after %d creates", segments[0].Sequence, creates.Load())
	}
	at.WantRecords(t, a, "b", records)
	at.WantEqual(t, "an earlier segment", string(at.ReadKey(t, store, "b/queues/%2f/orders/segment-0001.zst")), "earlier")
}

func TestRacingJobsKeepTheirOwnSegmentsAndOneCommits(t *testing.T) {
	t.Parallel()
	a, records := at.Plain(memory.New()), at.Messages(200)
	var committed atomic.Int64
	reader := readerOfB(t, a)
	var jobs sync.WaitGroup
	for job := range 3 {
		jobs.Go(func() {
			d, mine := a.NewDraft("b", archive.WriteOptions{MaxBytes: 1}), records[job:]
			queue := at.WriteQueue(t, d, "orders", mine)
			if !slices.IsSortedFunc(queue.Segments, func(a, b manifest.Segment) int { return a.Sequence - b.Sequence }) {
				t.Error("the numbers do not ascend")
			}
			got, err := at.ReadSegments(t.Context(), reader, queue.Segments)
			if err != nil || !slices.EqualFunc(got, mine, at.SameRecord) {
				t.Errorf("job %d read back %d records: %v", job, len(got), err)
			}
			if _, err := d.Commit(t.Context(), &manifest.Manifest{Queues: []manifest.Queue{queue}}); err == nil {
				committed.Add(1)
			} else if !errors.Is(err, archive.ErrFinished) {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	at.WantEqual(t, "commits", committed.Load(), 1)
}

func TestAFailedUploadLeavesAnUnbrokenStart(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := at.Plain(at.Hooked{Store: store, Before: func(_ context.Context, request, key string) error {
		if request == "create" && path.Base(key) == "segment-0002.zst" {
			return storage.ErrDenied
		}
		return nil
	}}).NewDraft("b", archive.WriteOptions{MaxBytes: 1})
	w := d.NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{})
	for _, record := range at.Messages(50) {
		_ = w.Append(&record) // It fails from some record on.
	}
	await(t, w.Failed())
	at.WantError(t, w.Append(&at.Messages(1)[0]), storage.ErrDenied)
	segments, err := w.Close()
	at.WantError(t, err, storage.ErrDenied, "store a segment")
	at.WantEqual(t, "stored", len(segments), 1)
	at.WantEqual(t, "keys", storagetest.Keys(t, store, ""), []string{"b/" + segments[0].Key})

	at.NoError(t, d.Discard(t.Context(), segments))
	at.WantEqual(t, "keys after Discard", storagetest.Keys(t, store, ""), nil)
}

func TestOnStoredCanFailTheWriter(t *testing.T) {
	t.Parallel()
	refused := errors.New("checkpoint failed")
	w := at.Plain(memory.New()).NewDraft("b", archive.WriteOptions{}).
		NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{OnStored: func(manifest.Segment) error { return refused }})
	at.AppendAll(t, w, at.Messages(1))
	_, err := w.Close()
	at.WantError(t, err, refused)
}

func TestOnlyAThrottledWriterWaitsForStorage(t *testing.T) {
	t.Parallel()
	for throttle, want := range map[bool]int64{true: segment.TransfersAtOnce, false: 100} {
		t.Run(fmt.Sprint("throttle=", throttle), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				open := make(chan struct{})
				d := at.Plain(gated(memory.New(), open)).NewDraft("b", archive.WriteOptions{Compression: config.NoCompression, MaxBytes: 1})
				w := d.NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{Throttle: throttle})
				var appended atomic.Int64
				var appending sync.WaitGroup
				appending.Go(func() {
					for _, record := range at.Messages(100) {
						if w.Append(&record) == nil {
							appended.Add(1)
						}
					}
				})
				synctest.Wait()
				at.WantEqual(t, "appended while storage stalls", appended.Load(), want)
				close(open)
				appending.Wait()
				at.WantEqual(t, "segments", len(at.Must(w.Close())), 100)
			})
		})
	}
}

func TestAbortDropsTheSpoolWithoutWaitingForStorage(t *testing.T) {
	t.Parallel()
	store, body := memory.New(), at.Noise(segment.BlockBytes/2)
	d := at.Plain(gated(store, nil)).NewDraft("b", archive.WriteOptions{MaxBytes: 2 * segment.BlockBytes})
	// The writers share the draft's slots for blocks, so one that kept a slot would stop the later ones.
	for range 2*segment.Cores + 8 {
		w := d.NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{})
		at.AppendAll(t, w, slices.Repeat([]message.Message{{Kind: message.FromStream, Body: body}}, 9))
		w.Abort()
		_, err := w.Close()
		at.WantError(t, err, segment.ErrAborted)
	}
	at.WantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
}

func await[T any](tb testing.TB, c <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-c:
	case <-time.After(time.Minute):
		tb.Fatal("timed out")
	}
	return value
}

// gated returns a store whose creates wait until open is closed.
func gated(store storage.Store, open <-chan struct{}) storage.Store {
	return at.Hooked{Store: store, Before: func(ctx context.Context, request, _ string) error {
		if request != "create" {
			return nil
		}
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
}

// readerOfB returns a backup that reads the segments in folder "b", and leaves no manifest there.
func readerOfB(t *testing.T, a *archive.Archive) *archive.Backup {
	t.Helper()
	b := at.CommitEmpty(t, a, "b", manifest.Manifest{})
	at.NoError(t, a.Store().Delete(t.Context(), "b/manifest.json"))
	return b
}

func TestAnUnusableSpoolFailsTheWriter(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	at.NoError(t, os.WriteFile(file, nil, 0o600))
	w := at.Plain(memory.New()).NewDraft("b", archive.WriteOptions{SpoolDir: file}).NewQueueWriter(t.Context(), "/", "q", segment.WriterOptions{})
	at.AppendAll(t, w, []message.Message{{Kind: message.FromStream, Body: at.Noise(segment.BlockBytes / 2)}})
	_, err := w.Close()
	at.WantError(t, err, nil, file, "spool_dir")
}
