package stream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

const testOffset = 700

func rawChunk(entries uint16, records uint32, data []byte) []byte {
	header := frame{0x50, userChunk}.uint16(entries).uint32(records).int64(1).int64(1).int64(testOffset).
		uint32(crc32.ChecksumIEEE(data)).uint32(uint32(len(data))).uint32(0).uint32(0)
	return append(header, data...)
}

func subBatch(tb testing.TB, codec compression, count uint16, content []byte) frame {
	tb.Helper()
	var packed bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case gzipCompression:
		w = gzip.NewWriter(&packed)
	case snappyCompression:
		w = snappy.NewBufferedWriter(&packed)
	case lz4Compression:
		w = lz4.NewWriter(&packed)
	case zstdCompression:
		w, _ = zstd.NewWriter(&packed)
	default:
		return frame{subBatchBit | byte(codec)<<4}.uint16(count).uint32(0).bytes(content)
	}
	if _, err := w.Write(content); err != nil || w.Close() != nil {
		tb.Fatal("cannot compress:", err)
	}
	return frame{subBatchBit | byte(codec)<<4}.uint16(count).uint32(uint32(len(content))).bytes(packed.Bytes())
}

func visitAll(chunk *Chunk, raw []byte) (visited int64, err error) {
	if err := chunk.parse(raw); err != nil {
		return 0, err
	}
	err = chunk.Each(func(int64, []byte) error { visited++; return nil })
	return visited, err
}

var twoEntries = slices.Clip(frame{}.bytes([]byte("one")).bytes([]byte("two")))

func TestBadChunksNameTheStreamAndOffset(t *testing.T) {
	t.Parallel()
	good := rawChunk(2, 2, twoEntries)
	flipped := bytes.Clone(good)
	flipped[len(flipped)-1] ^= 1
	asKind := func(kind byte, raw []byte) []byte { return slices.Concat(raw[:1], []byte{kind}, raw[2:]) }
	oneEntry := rawChunk(1, 1, frame{}.bytes([]byte("\x00\x53\x75\xa0\x03one")))
	for name, c := range map[string]struct {
		raw  []byte
		want string
	}{
		"flipped bit":            {flipped, "offset 700: corrupt chunk: CRC mismatch"},
		"cut short":              {good[:len(good)-1], "offset 700: corrupt chunk: cut short"},
		"no header":              {good[:20], "offset 700: corrupt chunk: malformed header"},
		"unknown kind":           {asKind(4, rawChunk(1, 1, frame{}.bytes(nil))), "offset 700: corrupt chunk: its contents do not match its kind"},
		"messages as a snapshot": {asKind(snapshotChunk, good), "do not match its kind"},
		"a message as offsets":   {asKind(1, oneEntry), "do not match its kind"},
		"entry missing":          {rawChunk(3, 3, twoEntries), "offset 702"},
		"entry undeclared":       {rawChunk(1, 1, twoEntries), "offset 701"},
		"records too few":        {rawChunk(2, 1, twoEntries), "offset 701"},
		"batch undercounts":      {rawChunk(1, 1, subBatch(t, gzipCompression, 1, twoEntries)), "holds more than it declares"},
		"batch overcounts":       {rawChunk(1, 3, subBatch(t, lz4Compression, 3, twoEntries)), "offset 702"},
		"own compression":        {rawChunk(1, 2, subBatch(t, 7, 2, twoEntries)), "compression 7"},
		"bomb":                   {rawChunk(1, 1, subBatch(t, zstdCompression, 1, make([]byte, maxInflatedSize+1))), "limit of 64 MiB"},
	} {
		_, err := visitAll(&Chunk{stream: "events", Next: testOffset}, c.raw)
		if !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), `stream "events"`) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestPlainChunksAreReadWithoutAllocating(t *testing.T) {
	raw, chunk := rawChunk(2, 2, twoEntries), new(Chunk)
	if n := testing.AllocsPerRun(10, func() {
		if visited, err := visitAll(chunk, raw); visited != 2 || err != nil {
			t.Fatal(visited, err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(rawChunk(2, 2, twoEntries))
	for codec := range zstdCompression + 1 {
		f.Add(rawChunk(3, 4, append(subBatch(f, codec, 2, twoEntries), twoEntries...)))
	}
	const checksumAt, headerSize = 32, 48
	chunk := new(Chunk)
	f.Fuzz(func(t *testing.T, raw []byte) {
		// With a true checksum, the fuzzer gets to the entries.
		if raw = bytes.Clone(raw); len(raw) >= headerSize {
			data := wire.Cursor{Rest: raw[headerSize:]}
			sum := crc32.ChecksumIEEE(data.Take(binary.BigEndian.Uint32(raw[checksumAt+4:])))
			binary.BigEndian.PutUint32(raw[checksumAt:], sum)
		}
		switch visited, err := visitAll(chunk, raw); {
		case err != nil && !errors.Is(err, ErrCorrupt):
			t.Fatal(err)
		case err == nil && visited != chunk.Messages():
			t.Fatalf("visited %d of %d messages", visited, chunk.Messages())
		}
		chunk.Sequence("publisher")
	})
}
