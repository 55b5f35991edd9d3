package segment_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestNoRecordOfADamagedSegmentIsHandedOut(t *testing.T) {
	t.Parallel()
	for phrase, damage := range map[string]func(data []byte) []byte{
		"does not match its checksum": func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
		"and the manifest says":       func(data []byte) []byte { return data[:len(data)-1] },
		"is longer than":              func(data []byte) []byte { return append(data, 0) },
	} {
		store := memory.New()
		b := at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{}, at.Messages(10))
		stored := b.Manifest.Queues[0].Segments[0]
		at.PutKey(t, store, "b/"+stored.Key, damage(at.ReadKey(t, store, "b/"+stored.Key)))
		_, err := b.OpenSegment(t.Context(), stored, "")
		at.WantError(t, err, archive.ErrDamaged, stored.Key, phrase, "use another backup")
	}
}

func TestFileThatChangesAfterItIsVerifiedYieldsNoChangedRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	record := message.Message{Kind: message.FromStream, Body: at.Noise(100 << 10)}
	b := at.WriteBackup(t, at.Plain(at.Must(filesystem.New(dir))), "b", archive.WriteOptions{Compression: config.NoCompression}, slices.Repeat([]message.Message{record}, 10))
	stored := b.Manifest.Queues[0].Segments[0]
	reader := at.Must(b.OpenSegment(t.Context(), stored, ""))
	defer reader.Close()

	path := filepath.Join(dir, "b", stored.Key)
	data := at.Must(os.ReadFile(path))
	data[len(data)-1] ^= 1
	at.NoError(t, os.WriteFile(path, data, 0o600))
	got, err := reader.Next()
	at.NoError(t, err)
	for ; err == nil; got, err = reader.Next() {
		at.WantEqual(t, "a body is intact", bytes.Equal(got.Body, record.Body), true)
	}
	at.WantError(t, err, archive.ErrDamaged, "has changed since it was verified")
	_, err = b.OpenSegment(t.Context(), stored, "")
	at.WantError(t, err, archive.ErrDamaged, "does not match its checksum")
}

func TestForgedSegmentsAreRefusedInLittleMemory(t *testing.T) {
	one := storedForm(at.Messages(1)...)
	size := int64(len(one))
	frame := func(data []byte) []byte { return zstd.EncodeTo(nil, data) }
	gigabytes := bytes.Repeat(frame(make([]byte, segment.BlockBytes)), 8<<10)
	claiming := func(length uint32) []byte { return frame(append(binary.BigEndian.AppendUint32(nil, length), one...)) }
	hugeWindow := []byte{0x28, 0xb5, 0x2f, 0xfd, 0x00, 0xa0, 0x01, 0x00, 0x00}

	for _, forged := range []struct {
		phrase        string
		data          []byte
		size, records int64
	}{
		{"decompresses to more than its stated size", append(frame(one), gigabytes...), size, 1},
		{"kind, 0, is unknown", gigabytes, 8 << 30, 1 << 40},
		{"more than any message's", claiming(1<<32 - 1), 1 << 40, 1},
		{"runs past the segment's stated size", claiming(500 << 20), size, 1},
		{"ends before its stated size", claiming(500 << 20), 1 << 40, 1},
		{"fields do not fit", frame([]byte{0, 0, 0, 1, byte(message.FromQueue)}), 5, 1},
		{"window size exceeded", hugeWindow, size, 1},
		{"has 1 record, and the manifest counts 2", frame(one), size, 2},
		{"counts only 1 record", frame(append(one, one...)), 2 * size, 1},
	} {
		stored := manifest.Segment{Object: manifest.Object{Key: "segment-0001.zst", UncompressedBytes: forged.size}, RecordCount: forged.records}
		var err error
		allocated := at.AllocatedBy(func() { err = segment.CountRecords(stored, bytes.NewReader(forged.data)) })
		at.WantError(t, err, archive.ErrDamaged, forged.phrase)
		if allocated > 16<<20 {
			t.Errorf("%s: allocated %d bytes", forged.phrase, allocated)
		}
	}
}

func TestCountingRecordsDoesNotHoldLargeBodies(t *testing.T) {
	data := storedForm(message.Message{Kind: message.FromStream, Body: make([]byte, 32<<20)}, at.Messages(1)[0])
	stored := manifest.Segment{Object: manifest.Object{UncompressedBytes: int64(len(data))}, RecordCount: 2}
	if allocated := at.AllocatedBy(func() { at.NoError(t, segment.CountRecords(stored, bytes.NewReader(data))) }); allocated > 1<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

// FuzzSegment takes whatever decodes through the summary.
func FuzzSegment(f *testing.F) {
	extensions := []string{manifest.ZstdExtension, manifest.LZ4Extension, ""}
	records := append(at.Messages(2), message.Message{Kind: message.FromStream, Body: []byte{0x00, 0x53, 0x75, 0xa0, 0x01, 'x'}},
		message.Message{Kind: message.FromAMQP10}, message.Message{Kind: message.Depth, Queue: 1})
	records[0].Properties = []byte{0x20, 0, 0, 0, 0, 8, 1, 'h', 'D', 2, 0, 0, 0, 1}
	for i, compression := range at.Compressions {
		store := memory.New()
		stored := at.WriteQueue(f, at.Plain(store).NewDraft("b", archive.WriteOptions{Compression: compression}), "q", records).Segments[0]
		f.Add(at.ReadKey(f, store, "b/"+stored.Key), uint8(i), uint16(stored.UncompressedBytes))
	}

	f.Fuzz(func(t *testing.T, data []byte, format uint8, size uint16) {
		object := manifest.Object{Key: "segment" + extensions[int(format)%len(extensions)], UncompressedBytes: int64(size)}
		reader := at.Must(segment.NewReader(manifest.Segment{Object: object, RecordCount: int64(len(records))}, bytes.NewReader(data)))
		defer func() { at.NoError(t, reader.Close()) }()
		var read int
		for {
			record, err := reader.Next()
			if errors.Is(err, io.EOF) {
				at.WantEqual(t, "size", read, int(size))
				return
			}
			if err != nil {
				at.WantError(t, err, archive.ErrDamaged)
				return
			}
			read += len(storedForm(*record))
			record.Queue = min(record.Queue, 1000) // Only a writer's own numbers reach the summary, whose set grows with them.
			at.WantEqual(t, "body bytes", segment.Summarize(*record).BodyBytes, int64(len(record.Body)))
		}
	})
}
