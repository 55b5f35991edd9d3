package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestRecordsOfEverySizeComeBackInEveryFormat(t *testing.T) {
	t.Parallel()
	records := messages(3000)
	for i, size := range []int{0, readBufferBytes - 64, readBufferBytes, blockBytes, 3*blockBytes + 1} {
		records[i*500].Body = noise(size)
	}
	records[7] = message.Message{Kind: message.FromStream, CapturedAt: epoch, Offset: 1 << 40, StoredAt: -1, Body: []byte("not AMQP")}
	public, private := newKey()
	both := config.Encryption{Recipients: public.Recipients, Identity: private.Identity}

	for compression, extension := range map[config.Compression]string{config.Zstd: ".zst", config.LZ4: ".lz4", config.NoCompression: ""} {
		for suffix, encryption := range map[string]config.Encryption{"": {}, ".age": both} {
			t.Run(string(compression)+suffix, func(t *testing.T) {
				t.Parallel()
				a := must(New(memory.New(), encryption))
				b := writeBackup(t, a, "b", WriteOptions{Compression: compression, MaxBytes: 2 * blockBytes}, records)
				wantEqual(t, "key", b.Manifest.Queues[0].Segments[0].Key, "queues/%2f/orders/segment-0001"+extension+suffix)
				wantRecords(t, a, "b", records)
				wantEqual(t, "damage", must(b.Validate(t.Context(), true)).Damage, nil)
			})
		}
	}
}

func TestASegmentOfManyFramesIsAnOrdinaryFile(t *testing.T) {
	t.Parallel()
	records := messages(40_000)
	stored := map[config.Compression][]byte{}
	for _, compression := range compressions {
		store := memory.New()
		segment := writeBackup(t, plainArchive(store), "b", WriteOptions{Compression: compression}, records).Manifest.Queues[0].Segments[0]
		stored[compression] = readKey(t, store, "b/"+segment.Key)
		wantEqual(t, "checksum", segment.Checksum, checksumOf(stored[compression]))
	}

	plain := stored[config.NoCompression]
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	if len(plain) < 2*blockBytes || !bytes.Equal(must(decoder.DecodeAll(stored[config.Zstd], nil)), plain) {
		t.Error("the zstd file does not hold the records")
	}
	if !bytes.Equal(must(io.ReadAll(lz4.NewReader(bytes.NewReader(stored[config.LZ4])))), plain) {
		t.Error("the lz4 file does not hold the records")
	}
}

func TestSegmentsRotateBeforeTheyPassTheirSize(t *testing.T) {
	t.Parallel()
	records := messages(200)
	records[50].Body = noise(5000)
	b := writeBackup(t, plainArchive(memory.New()), "b", WriteOptions{MaxBytes: 1000}, records)
	for i, segment := range b.Manifest.Queues[0].Segments {
		if segment.Sequence != i+1 || segment.UncompressedBytes > 1000 && segment.RecordCount != 1 {
			t.Errorf("segment %d is %+v", i, segment)
		}
	}
	wantRecords(t, b.archive, "b", records)
}

func TestAnIdleSegmentRotatesOnTime(t *testing.T) {
	t.Parallel()
	stored := make(chan Segment, 2)
	d := plainArchive(memory.New()).NewDraft("b", WriteOptions{MaxInterval: time.Millisecond})
	w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{FirstSequence: 7, OnStored: func(s Segment) error {
		stored <- s
		return nil
	}})
	for _, sequence := range []int{7, 8} {
		appendAll(t, w, messages(1))
		wantEqual(t, "sequence", await(t, stored).Sequence, sequence)
	}
	wantEqual(t, "segments", len(must(w.Close())), 2)
}

func TestASegmentsSummaryDescribesItsRecords(t *testing.T) {
	t.Parallel()
	records := messages(3)
	records[0].Exchange, records[0].Body = nil, noise(100)
	records[1].Properties = properties(func(p *content.Properties) {
		p.SetTimestamp(20)
		p.SetText(content.UserID, []byte("billing"))
		p.SetText(content.Expiration, []byte("1000"))
	})
	records[2].Properties = properties(func(p *content.Properties) {
		p.SetTimestamp(10)
		p.SetHeaders(content.Table{}.With(content.StreamOffsetHeader, content.Value{Kind: content.Uint8, Data: []byte{9}}))
	})
	got := writeQueue(t, plainArchive(memory.New()).NewDraft("b", WriteOptions{}), "q", records).Segments[0]
	wantEqual(t, "summary", got, Segment{
		Object: got.Object, Sequence: 1, RecordCount: 3, BodyBytes: 140, LargestMessage: 100,
		UserIDs: []string{"billing"}, Exchanges: []string{"", "orders"}, ExpiringCount: 1, TimestampedCount: 2,
		BackedUpAt: Range{epoch, epoch + 2}, Timestamps: &Range{10_000, 20_000}, Offsets: &Range{9, 9},
	})
}

func TestTakenNumbersAreSkippedInOneStep(t *testing.T) {
	t.Parallel()
	store := memory.New()
	for sequence := 1; sequence <= 500; sequence++ {
		putKey(t, store, "b/queues/%2f/orders/"+segmentName(sequence)+".zst", []byte("earlier"))
	}
	var creates atomic.Int64
	a := plainArchive(hooked{Store: store, before: func(_ context.Context, request, key string) error {
		if request == "create" && strings.Contains(key, "segment") {
			creates.Add(1)
		}
		return nil
	}})
	records := messages(20)
	segments := writeBackup(t, a, "b", WriteOptions{MaxBytes: 1}, records).Manifest.Queues[0].Segments
	if segments[0].Sequence != 501 || creates.Load() > 20+uploadsAtOnce {
		t.Errorf("started at %d, after %d creates", segments[0].Sequence, creates.Load())
	}
	wantRecords(t, a, "b", records)
	wantEqual(t, "an earlier segment", string(readKey(t, store, "b/queues/%2f/orders/segment-0001.zst")), "earlier")
}

func TestRacingJobsKeepTheirOwnSegmentsAndOneCommits(t *testing.T) {
	t.Parallel()
	a, records := plainArchive(memory.New()), messages(200)
	var committed atomic.Int64
	var jobs sync.WaitGroup
	for job := range 3 {
		jobs.Go(func() {
			d, mine := a.NewDraft("b", WriteOptions{MaxBytes: 1}), records[job:]
			queue := writeQueue(t, d, "orders", mine)
			if !slices.IsSortedFunc(queue.Segments, func(a, b Segment) int { return a.Sequence - b.Sequence }) {
				t.Error("the numbers do not ascend")
			}
			got, err := readSegments(t.Context(), &Backup{ID: "b", Manifest: &Manifest{FormatVersion: 1}, archive: a}, queue.Segments)
			if err != nil || !slices.EqualFunc(got, mine, sameRecord) {
				t.Errorf("job %d read back %d records: %v", job, len(got), err)
			}
			if _, err := d.Commit(t.Context(), &Manifest{Queues: []Queue{queue}}); err == nil {
				committed.Add(1)
			} else if !errors.Is(err, ErrFinished) {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	wantEqual(t, "commits", committed.Load(), 1)
}

func TestAFailedUploadLeavesAnUnbrokenStart(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := plainArchive(hooked{Store: store, before: func(_ context.Context, request, key string) error {
		if request == "create" && path.Base(key) == "segment-0002.zst" {
			return storage.ErrDenied
		}
		return nil
	}}).NewDraft("b", WriteOptions{MaxBytes: 1})
	w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{})
	for _, record := range messages(50) {
		_ = w.Append(&record) // It fails from some record on.
	}
	await(t, w.Failed())
	wantError(t, w.Append(&messages(1)[0]), storage.ErrDenied)
	segments, err := w.Close()
	wantError(t, err, storage.ErrDenied, "store a segment")
	wantEqual(t, "stored", len(segments), 1)
	wantEqual(t, "keys", storagetest.Keys(t, store, ""), []string{"b/" + segments[0].Key})
	wantSpoolEmpty(t, d)

	noError(t, d.Discard(t.Context(), segments))
	wantEqual(t, "keys after Discard", storagetest.Keys(t, store, ""), nil)
}

func TestOnStoredCanFailTheWriter(t *testing.T) {
	t.Parallel()
	refused := errors.New("checkpoint failed")
	w := plainArchive(memory.New()).NewDraft("b", WriteOptions{}).
		NewQueueWriter(t.Context(), "/", "q", QueueOptions{OnStored: func(Segment) error { return refused }})
	appendAll(t, w, messages(1))
	_, err := w.Close()
	wantError(t, err, refused)
}

func TestOnlyAThrottledWriterWaitsForStorage(t *testing.T) {
	t.Parallel()
	for throttle, want := range map[bool]int64{true: uploadsAtOnce, false: 100} {
		t.Run(fmt.Sprint("throttle=", throttle), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				open := make(chan struct{})
				d := plainArchive(gated(memory.New(), open)).NewDraft("b", WriteOptions{Compression: config.NoCompression, MaxBytes: 1})
				w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{Throttle: throttle})
				var appended atomic.Int64
				var appending sync.WaitGroup
				appending.Go(func() {
					for _, record := range messages(100) {
						if w.Append(&record) == nil {
							appended.Add(1)
						}
					}
				})
				synctest.Wait()
				wantEqual(t, "appended while storage stalls", appended.Load(), want)
				close(open)
				appending.Wait()
				wantEqual(t, "segments", len(must(w.Close())), 100)
			})
		})
	}
}

func TestAbortDropsTheSpoolWithoutWaitingForStorage(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := plainArchive(gated(store, nil)).NewDraft("b", WriteOptions{MaxBytes: 2 * blockBytes})
	w := d.NewQueueWriter(t.Context(), "/", "q", QueueOptions{})
	appendAll(t, w, slices.Repeat([]message.Message{{Kind: message.FromStream, Body: noise(blockBytes / 2)}}, 9))
	w.Abort()
	_, err := w.Close()
	wantError(t, err, errWriterAborted)
	wantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
	wantSpoolEmpty(t, d)
}

func TestHasReusesOnlySoundSegmentsOfTheSameRecipients(t *testing.T) {
	t.Parallel()
	store := memory.New()
	d := plainArchive(store).NewDraft("b", WriteOptions{MaxBytes: 200})
	segments := writeQueue(t, d, "q", messages(10)).Segments
	wantEqual(t, "sound", must(d.Has(t.Context(), segments)), true)

	public, _ := newKey()
	wantEqual(t, "now encrypting", must(must(New(store, public)).NewDraft("b", WriteOptions{}).Has(t.Context(), segments)), false)

	denied := hooked{Store: store, before: func(context.Context, string, string) error { return storage.ErrDenied }}
	_, err := plainArchive(denied).NewDraft("b", WriteOptions{}).Has(t.Context(), segments)
	wantError(t, err, storage.ErrDenied)

	flipBit(t, store, "b/"+segments[1].Key, 9)
	wantEqual(t, "damaged", must(d.Has(t.Context(), segments)), false)
	noError(t, d.Discard(t.Context(), segments[1:2]))
	wantEqual(t, "missing", must(d.Has(t.Context(), segments)), false)
}
