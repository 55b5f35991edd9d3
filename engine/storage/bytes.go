package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
)

// ErrTooLarge means that an object is larger than the limit given to ReadAll.
var ErrTooLarge = errors.New("too large")

// Sealed is data that fills a private, nameless file, which nothing will write to
// again. A store on the same file system may keep the file in place of a copy.
type Sealed struct{ *os.File }

// Keeper is a [Store] that can keep [Sealed] files.
type Keeper interface {
	// KeepsFilesFrom reports whether it expects to keep those made in dir.
	KeepsFilesFrom(dir string) bool
}

// CreateBytes is [Store.Create] for data in memory.
func CreateBytes(ctx context.Context, store Store, key string, data []byte) error {
	return store.Create(ctx, key, bytes.NewReader(data), int64(len(data)))
}

// PutBytes is [Store.Put] for data in memory.
func PutBytes(ctx context.Context, store Store, key string, data []byte) error {
	return store.Put(ctx, key, bytes.NewReader(data), int64(len(data)))
}

// ReadAll returns an object of at most limit bytes, or ErrTooLarge.
func ReadAll(ctx context.Context, store Store, key string, limit int64) ([]byte, error) {
	return ReadObject(ctx, store, Object{Key: key}, limit)
}

// ReadObject is ReadAll for an object whose size has been looked up, which saves copying a large one.
func ReadObject(ctx context.Context, store Store, object Object, limit int64) ([]byte, error) {
	key := object.Key
	body, err := store.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	data := bytes.NewBuffer(make([]byte, 0, max(0, min(object.Size, limit))+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(body, min(limit, math.MaxInt64-1)+1)); err != nil {
		return nil, err
	}
	if int64(data.Len()) > limit {
		return nil, Failure(store, "read", key, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit))
	}
	return data.Bytes(), nil
}

// BufferBytes is the size of each read from storage.
const BufferBytes = 256 << 10

var copyBuffers = sync.Pool{New: func() any { return new([BufferBytes]byte) }}

// CopyAll is io.Copy with writes of at most BufferBytes.
func CopyAll(dst io.Writer, src io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[BufferBytes]byte)
	defer copyBuffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, which would use buffers of their own.
	return io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, buffer[:])
}

// Copy writes the first size bytes of data to w, for backends. It fails if
// data is shorter, and stops when ctx ends.
func Copy(ctx context.Context, w io.Writer, data io.ReaderAt, size int64) error {
	if size < 0 {
		return fmt.Errorf("negative size %d", size)
	}
	n, err := CopyAll(w, ReadUntil(ctx, io.NopCloser(io.NewSectionReader(data, 0, size))))
	if err == nil && n < size {
		return fmt.Errorf("the data to write ended after %d of %d bytes: %w", n, size, io.ErrUnexpectedEOF)
	}
	return cmp.Or(err, ctx.Err())
}

// ReadUntil returns body with reads that fail once ctx has ended, for backends.
func ReadUntil(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	return cancellableReader{ReadCloser: body, ended: ctx.Err}
}

type cancellableReader struct {
	io.ReadCloser
	ended func() error
}

func (r cancellableReader) Read(p []byte) (int, error) {
	if err := r.ended(); err != nil {
		return 0, err
	}
	return r.ReadCloser.Read(p)
}
