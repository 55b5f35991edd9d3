package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// FuzzSegment takes whatever decodes through everything that reads a record.
func FuzzSegment(f *testing.F) {
	extensions := []string{zstdExtension, lz4Extension, ""}
	records := append(messages(2), message.Message{Kind: message.FromStream, Body: []byte{0x00, 0x53, 0x75, 0xa0, 0x01, 'x'}})
	records[0].Properties = []byte{0x20, 0, 0, 0, 0, 8, 1, 'h', 'D', 2, 0, 0, 0, 1}
	for i, compression := range compressions {
		store := memory.New()
		segment := writeQueue(f, plainArchive(store).NewDraft("b", WriteOptions{Compression: compression}), "q", records).Segments[0]
		f.Add(readKey(f, store, "b/"+segment.Key), uint8(i), uint16(segment.UncompressedBytes))
	}

	f.Fuzz(func(t *testing.T, data []byte, format uint8, size uint16) {
		object := Object{Key: "segment" + extensions[int(format)%len(extensions)], UncompressedBytes: int64(size)}
		reader := must(keyring{}.newSegmentReader(Segment{Object: object, RecordCount: int64(len(records))}, bytes.NewReader(data)))
		defer func() { noError(t, reader.Close()) }()
		var read summary
		var line exportLine
		for {
			record, err := reader.Next()
			if errors.Is(err, io.EOF) {
				wantEqual(t, "size", read.segment.UncompressedBytes, int64(size))
				return
			}
			if err != nil {
				wantError(t, err, ErrDamaged)
				return
			}
			read.add(record, int64(len(storedForm(*record))))
			line.describe(&Queue{}, record, nil)
			must(json.Marshal(&line))
		}
	})
}

func FuzzManifest(f *testing.F) {
	store := memory.New()
	writeBackup(f, plainArchive(store), "b", WriteOptions{}, messages(2))
	f.Add(must(json.Marshal(must(parseManifest(readKey(f, store, "b/manifest.json"))))))
	f.Add([]byte(originalManifest))
	f.Add([]byte(`{"format_version": 2}`))

	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseManifest(data)
		if err != nil {
			if !errors.Is(err, ErrFormat) {
				wantError(t, err, ErrDamaged)
			}
			return
		}
		if m.FromOriginalTool() {
			return
		}
		for _, object := range m.Objects() {
			noError(t, storage.CheckKey(fullKey("b", object.Key)))
		}
		wantEqual(t, "contradictions once derived", must(parseManifest(must(m.derive().encode()))).contradictions(), nil)
	})
}
