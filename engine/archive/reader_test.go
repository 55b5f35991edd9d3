package archive

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestNoRecordOfADamagedSegmentIsHandedOut(t *testing.T) {
	t.Parallel()
	for phrase, spoil := range map[string]func(data []byte) []byte{
		"does not match its checksum": func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
		"and the manifest says":       func(data []byte) []byte { return data[:len(data)-1] },
		"is longer than":              func(data []byte) []byte { return append(data, 0) },
	} {
		store := memory.New()
		b := writeBackup(t, plainArchive(store), "b", WriteOptions{}, messages(10))
		segment := b.Manifest.Queues[0].Segments[0]
		putKey(t, store, "b/"+segment.Key, spoil(readKey(t, store, "b/"+segment.Key)))
		_, err := b.OpenSegment(t.Context(), segment, "")
		wantError(t, err, ErrDamaged, segment.Key, phrase, "use another backup")
	}
}

func TestFileThatChangesAfterItIsVerifiedYieldsNoChangedRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	record := message.Message{Kind: message.FromStream, Body: noise(100 << 10)}
	b := writeBackup(t, plainArchive(must(filesystem.New(dir))), "b", WriteOptions{Compression: config.NoCompression}, slices.Repeat([]message.Message{record}, 10))
	segment := b.Manifest.Queues[0].Segments[0]
	reader := must(b.OpenSegment(t.Context(), segment, ""))
	defer reader.Close()

	path := filepath.Join(dir, "b", segment.Key)
	data := must(os.ReadFile(path))
	data[len(data)-1] ^= 1
	noError(t, os.WriteFile(path, data, 0o600))
	got, err := reader.Next()
	noError(t, err)
	for ; err == nil; got, err = reader.Next() {
		wantEqual(t, "a body is intact", bytes.Equal(got.Body, record.Body), true)
	}
	wantError(t, err, ErrDamaged, "has changed since it was verified")
	_, err = b.OpenSegment(t.Context(), segment, "")
	wantError(t, err, ErrDamaged, "does not match its checksum")
}

// allocatedBy counts the whole process, so its callers must not be parallel.
func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestForgedSegmentsAreRefusedInLittleMemory(t *testing.T) {
	one := storedForm(messages(1)...)
	size := int64(len(one))
	frame := func(data []byte) []byte { return zstd.EncodeTo(nil, data) }
	gigabytes := bytes.Repeat(frame(make([]byte, blockBytes)), 8<<10)
	claiming := func(length uint32) []byte { return frame(append(binary.BigEndian.AppendUint32(nil, length), one...)) }
	hugeWindow := []byte{0x28, 0xb5, 0x2f, 0xfd, 0x00, 0xa0, 0x01, 0x00, 0x00}

	for _, forged := range []struct {
		phrase        string
		data          []byte
		size, records int64
	}{
		{"inflates past its stated size", append(frame(one), gigabytes...), size, 1},
		{"kind, 0, is unknown", gigabytes, 8 << 30, 1 << 40},
		{"more than any message's", claiming(1<<32 - 1), 1 << 40, 1},
		{"runs past the segment's stated size", claiming(500 << 20), size, 1},
		{"ends before its stated size", claiming(500 << 20), 1 << 40, 1},
		{"fields do not fit", frame([]byte{0, 0, 0, 1, byte(message.FromQueue)}), 5, 1},
		{"window size exceeded", hugeWindow, size, 1},
		{"has 1 records, and the manifest counts 2", frame(one), size, 2},
		{"counts only 1 records", frame(append(one, one...)), 2 * size, 1},
	} {
		segment := Segment{Object: Object{Key: "segment-0001.zst", UncompressedBytes: forged.size}, RecordCount: forged.records}
		var err error
		allocated := allocatedBy(func() { err = keyring{}.countRecords(segment, bytes.NewReader(forged.data)) })
		wantError(t, err, ErrDamaged, forged.phrase)
		if allocated > 16<<20 {
			t.Errorf("%s: allocated %d bytes", forged.phrase, allocated)
		}
	}
}

func TestCountingRecordsDoesNotHoldLargeBodies(t *testing.T) {
	data := storedForm(message.Message{Kind: message.FromStream, Body: make([]byte, 32<<20)}, messages(1)[0])
	segment := Segment{Object: Object{UncompressedBytes: int64(len(data))}, RecordCount: 2}
	if allocated := allocatedBy(func() { noError(t, keyring{}.countRecords(segment, bytes.NewReader(data))) }); allocated > 1<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}
