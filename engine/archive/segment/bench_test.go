package segment_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/export"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

const (
	benchRecords = 64 << 10
	benchBody    = 1 << 10
)

// discarding reads what it is given, and keeps nothing.
type discarding struct{ storage.Store }

func (discarding) Create(ctx context.Context, _ string, data io.ReaderAt, size int64) error {
	return storage.Copy(ctx, io.Discard, data, size)
}

func benchMessages(bodies string) []message.Message {
	records, random := at.Messages(benchRecords), rand.New(rand.NewPCG(1, 2))
	data := at.Noise(benchRecords * benchBody)
	if bodies == "json" {
		for data = data[:0]; len(data) < benchRecords*benchBody; {
			data = fmt.Appendf(data, `{"sku":"%08x","quantity":%d,"price":%.2f,"currency":"EUR"},`, random.Uint32(), random.IntN(9), random.Float64()*100)
		}
	}
	for i := range records {
		records[i].Body = data[i*benchBody:][:benchBody]
	}
	return records
}

// onAllCores is the shape of the baselines: the bare work, with no pipeline.
func onAllCores(b *testing.B, pieces [][]byte, work func(scratch, piece []byte) []byte) {
	b.Helper()
	b.SetBytes(benchRecords * benchBody)
	scratch := make(chan []byte, segment.Cores)
	for range segment.Cores {
		scratch <- nil
	}
	for b.Loop() {
		at.NoError(b, parallel.Each(b.Context(), segment.Cores, pieces, func(_ context.Context, _ int, piece []byte) error {
			scratch <- work((<-scratch)[:0], piece)
			return nil
		}))
	}
}

func BenchmarkWriter(b *testing.B) {
	public, _ := at.NewKey()
	for _, bodies := range []string{"json", "random"} {
		records := benchMessages(bodies)
		b.Run(bodies+"/baseline-zstd", func(b *testing.B) {
			encoder := at.Must(zstd.NewWriter(nil))
			onAllCores(b, slices.Collect(slices.Chunk(storedForm(records...), segment.BlockBytes)), func(frame, block []byte) []byte {
				frame = encoder.EncodeAll(block, frame)
				sha256.Sum256(frame)
				return frame
			})
		})
		write := func(compression config.Compression, encryption config.Encryption) func(*testing.B) {
			return func(b *testing.B) {
				b.SetBytes(benchRecords * benchBody)
				d := at.Must(archive.New(discarding{}, encryption)).NewDraft("b", archive.WriteOptions{Compression: compression})
				for b.Loop() {
					at.WriteQueue(b, d, "q", records)
				}
			}
		}
		for _, compression := range at.Compressions {
			b.Run(bodies+"/"+string(compression), write(compression, config.Encryption{}))
		}
		b.Run(bodies+"/zstd-age", write(config.Zstd, public))
	}
}

func BenchmarkShallowQueue(b *testing.B) {
	records := benchMessages("json")[:10]
	d := at.Plain(discarding{}).NewDraft("b", archive.WriteOptions{})
	for b.Loop() {
		at.WriteQueue(b, d, "q", records)
	}
}

func BenchmarkRead(b *testing.B) {
	store := memory.New()
	backup := at.WriteBackup(b, at.Plain(store), "b", archive.WriteOptions{MaxBytes: 8 << 20}, benchMessages("json"))
	b.Run("baseline-unzstd", func(b *testing.B) {
		var segments [][]byte
		for _, stored := range backup.Manifest.Queues[0].Segments {
			segments = append(segments, at.ReadKey(b, store, "b/"+stored.Key))
		}
		decoder := at.Must(zstd.NewReader(nil))
		defer decoder.Close()
		onAllCores(b, segments, func(plain, stored []byte) []byte {
			sha256.Sum256(stored)
			return at.Must(decoder.DecodeAll(stored, plain))
		})
	})
	b.Run("deep-validate", func(b *testing.B) {
		b.SetBytes(benchRecords * benchBody)
		for b.Loop() {
			at.WantEqual(b, "records", at.Must(backup.Validate(b.Context(), true)).Records, benchRecords)
		}
	})
	b.Run("export", func(b *testing.B) {
		b.SetBytes(benchRecords * benchBody)
		for b.Loop() {
			at.Must(export.Write(b.Context(), backup, export.Options{}, io.Discard))
		}
	})
}
