package segment

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/internal/bulk"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

var bufferedReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, storage.BufferBytes) }}

// Reader yields a segment's records. It is for one goroutine.
type Reader struct {
	segment manifest.Segment
	plain   *bufio.Reader
	// left is how much of the stated uncompressed size has not been read.
	left   int64
	count  int64
	record message.Message
	// large holds a record that does not fit plain's buffer.
	large *bulk.Buffer
	// skipLargeBodies is for a caller that only counts records, and must not hold large ones.
	skipLargeBodies bool

	err     error
	cleanup []func()
}

func (k Keyring) newReader(segment manifest.Segment, stored io.Reader) (*Reader, error) {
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
	return &Reader{segment: segment, plain: buffered, left: segment.UncompressedBytes, cleanup: []func(){recycle, done}}, nil
}

// unpack decrypts and decompresses stored. The caller bounds what it reads, and
// then calls done.
func (k Keyring) unpack(object manifest.Object, stored io.Reader) (plain io.Reader, done func(), err error) {
	if object.Encrypted() {
		if stored, err = age.Decrypt(stored, k.identities...); err != nil {
			return nil, nil, object.Damaged(manifest.Malformed, "cannot be decrypted: %v", err)
		}
	}
	if plain, done, err = decompress(object.Key, stored); err != nil {
		return nil, nil, fmt.Errorf("set up decompression: %w", err)
	}
	return plain, done, nil
}

// Next returns the next record, which is valid until the next call, or io.EOF
// once there were exactly as many as the manifest says.
func (r *Reader) Next() (*message.Message, error) {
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
		r.err = r.segment.Damaged(manifest.Malformed, "is damaged at record %d: %v", r.count, err)
		return nil, r.err
	}
	return &r.record, nil
}

func (r *Reader) read() error {
	prefix, err := r.take(lengthBytes)
	if err != nil {
		return err
	}
	length := int64(binary.BigEndian.Uint32(prefix))
	if length > maxRecordBytes {
		return fmt.Errorf("its length, %d bytes, is more than any message's", length)
	}
	if r.count > r.segment.RecordCount {
		return fmt.Errorf("the manifest counts only %s", terminal.Count(r.segment.RecordCount, "record"))
	}
	if r.skipLargeBodies && length > storage.BufferBytes && length <= r.left {
		if start, _ := r.plain.Peek(storage.BufferBytes); decodeRecord(&r.record, start) == nil {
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
func (r *Reader) take(n int64) ([]byte, error) {
	if n > r.left {
		return nil, fmt.Errorf("it runs past the segment's stated size of %d bytes", r.segment.UncompressedBytes)
	}
	r.left -= n
	if n > storage.BufferBytes {
		return r.takeLarge(int(n))
	}
	data, err := r.plain.Peek(int(n))
	if err == nil {
		_, err = r.plain.Discard(len(data))
	}
	return data, err
}

func (r *Reader) takeLarge(n int) ([]byte, error) {
	var data []byte
	if r.large != nil {
		data = r.large.Bytes
	}
	for len(data) < n {
		if len(data) == cap(data) {
			larger := bulk.Get(nextCapacity(len(data), n))
			data = append(larger.Bytes, data...)
			r.large.Free()
			r.large = larger
		}
		read, err := r.plain.Read(data[len(data):min(n, cap(data))])
		if data = data[:len(data)+read]; err != nil && (len(data) < n || !errors.Is(err, io.EOF)) {
			return nil, err
		}
	}
	return data, nil
}

// nextCapacity grows in steps that end at the claimed size, so that the smaller buffers add little to the last.
func nextCapacity(arrived, claimed int) int {
	const growth = 16
	for claimed/growth > max(arrived, storage.BufferBytes) {
		claimed /= growth
	}
	return claimed
}

func (r *Reader) end() error {
	switch _, err := r.plain.Peek(1); {
	case err == nil:
		return r.segment.Damaged(manifest.Malformed, "decompresses to more than its stated size of %d bytes", r.segment.UncompressedBytes)
	case !errors.Is(err, io.EOF):
		return r.segment.Damaged(manifest.Malformed, "is damaged after its last record: %v", err)
	case r.count != r.segment.RecordCount:
		return r.segment.Damaged(manifest.Malformed, "has %s, and the manifest counts %d", terminal.Count(r.count, "record"), r.segment.RecordCount)
	default:
		return io.EOF
	}
}

// Close frees the reader's spool file and buffers, and with them its last record.
func (r *Reader) Close() error {
	for _, cleanup := range r.cleanup {
		cleanup()
	}
	r.large.Free()
	r.large, r.cleanup, r.err = nil, nil, fs.ErrClosed
	return nil
}

// countRecords returns nil if stored holds the records that segment counts.
func (k Keyring) countRecords(segment manifest.Segment, stored io.Reader) error {
	reader, err := k.newReader(segment, stored)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	reader.skipLargeBodies = true
	for err == nil {
		_, err = reader.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
