package archive

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/message"
)

var bufferedReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBufferBytes) }}

// SegmentReader yields a segment's records. It is for one goroutine.
type SegmentReader struct {
	segment Segment
	plain   *bufio.Reader
	// left is how much of the stated uncompressed size has not been read.
	left   int64
	count  int64
	record message.Message
	// large holds a record that does not fit plain's buffer.
	large bytes.Buffer
	// skipLargeBodies is for a caller that only counts, in flat memory.
	skipLargeBodies bool

	err     error
	cleanup []func()
}

// OpenSegment returns only once all of a segment has matched its checksum. One
// that is not a local file waits in the spool. The caller closes the reader.
func (b *Backup) OpenSegment(ctx context.Context, segment Segment, spoolDir string) (*SegmentReader, error) {
	if err := b.canRead(segment.Object); err != nil {
		return nil, err
	}
	data, release, err := b.archive.fetch(ctx, b.ID, segment.Object, spoolDir)
	if err != nil {
		return nil, b.failure(err)
	}
	reader, err := b.archive.keys.newSegmentReader(segment, data)
	if err != nil {
		release()
		return nil, b.failure(err)
	}
	reader.cleanup = append(reader.cleanup, release)
	return reader, nil
}

func (k keyring) newSegmentReader(segment Segment, stored io.Reader) (*SegmentReader, error) {
	plain, done, err := k.unpack(segment.Object, stored)
	if err != nil {
		return nil, err
	}
	buffered := bufferedReaders.Get().(*bufio.Reader)
	buffered.Reset(plain)
	recycle := func() {
		buffered.Reset(nil)
		bufferedReaders.Put(buffered)
	}
	return &SegmentReader{segment: segment, plain: buffered, left: segment.UncompressedBytes, cleanup: []func(){recycle, done}}, nil
}

// unpack decrypts and decompresses stored. The caller bounds what it reads, and
// then calls done.
func (k keyring) unpack(object Object, stored io.Reader) (plain io.Reader, done func(), err error) {
	if object.Encrypted() {
		if stored, err = age.Decrypt(stored, k.identities...); err != nil {
			return nil, nil, object.damage(Malformed, "cannot be decrypted: %v", err)
		}
	}
	if plain, done, err = decompress(object.Key, stored); err != nil {
		return nil, nil, fmt.Errorf("set up decompression: %w", err)
	}
	return plain, done, nil
}

// Next returns the next record, which is valid until the next call, or io.EOF
// once there were exactly as many as the manifest says.
func (r *SegmentReader) Next() (*message.Message, error) {
	if r.err != nil {
		return nil, r.err
	}
	if r.left == 0 {
		r.err = r.end()
		return nil, r.err
	}
	r.count++
	if err := r.read(); err != nil {
		if errors.Is(err, io.EOF) {
			err = errors.New("the segment ends before its stated size")
		}
		r.err = r.segment.damage(Malformed, "is damaged at record %d: %v", r.count, err)
		return nil, r.err
	}
	return &r.record, nil
}

func (r *SegmentReader) read() error {
	prefix, err := r.take(lengthBytes)
	if err != nil {
		return err
	}
	length := int64(binary.BigEndian.Uint32(prefix))
	if length > maxRecordBytes {
		return fmt.Errorf("its length, %d bytes, is more than any message's", length)
	}
	if r.count > r.segment.RecordCount {
		return fmt.Errorf("the manifest counts only %d records", r.segment.RecordCount)
	}
	if r.skipLargeBodies && length > readBufferBytes && length <= r.left {
		if start, _ := r.plain.Peek(readBufferBytes); decodeRecord(&r.record, start) == nil {
			r.left -= length
			_, err := r.plain.Discard(int(length))
			return err
		}
	}
	data, err := r.take(length)
	if err != nil {
		return err
	}
	return decodeRecord(&r.record, data)
}

// take returns the next n bytes, without a copy if they fit the buffer. Memory
// grows with the bytes that arrive, never with the length that is claimed.
func (r *SegmentReader) take(n int64) ([]byte, error) {
	if n > r.left {
		return nil, fmt.Errorf("it runs past the segment's stated size of %d bytes", r.segment.UncompressedBytes)
	}
	r.left -= n
	if n > readBufferBytes {
		r.large.Reset()
		_, err := io.CopyN(&r.large, r.plain, n)
		return r.large.Bytes(), err
	}
	data, err := r.plain.Peek(int(n))
	if err == nil {
		_, err = r.plain.Discard(len(data))
	}
	return data, err
}

func (r *SegmentReader) end() error {
	switch _, err := r.plain.Peek(1); {
	case err == nil:
		return r.segment.damage(Malformed, "inflates past its stated size of %d bytes", r.segment.UncompressedBytes)
	case !errors.Is(err, io.EOF):
		return r.segment.damage(Malformed, "is damaged after its last record: %v", err)
	case r.count != r.segment.RecordCount:
		return r.segment.damage(Malformed, "has %d records, and the manifest counts %d", r.count, r.segment.RecordCount)
	default:
		return io.EOF
	}
}

// Close frees the reader's spool file and buffers, and with them its last record.
func (r *SegmentReader) Close() error {
	for _, cleanup := range r.cleanup {
		cleanup()
	}
	r.cleanup, r.err = nil, fs.ErrClosed
	return nil
}
