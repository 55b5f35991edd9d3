package storage

import (
	"bytes"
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
	body, err := store.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	data, err := io.ReadAll(io.LimitReader(body, min(limit, math.MaxInt64-1)+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, Failure(store, "read", key, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit))
	}
	return data, nil
}

type copyBuffer [256 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// Copy writes the first size bytes of data to w, for backends. It fails if
// data is shorter, and stops when ctx ends.
func Copy(ctx context.Context, w io.Writer, data io.ReaderAt, size int64) error {
	if size < 0 {
		return fmt.Errorf("negative size %d", size)
	}
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)

	for offset := int64(0); offset < size && ctx.Err() == nil; {
		chunk := buffer[:min(int64(len(buffer)), size-offset)]
		n, err := data.ReadAt(chunk, offset)
		offset += int64(n)
		if n < len(chunk) {
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			return fmt.Errorf("the data to write ended after %d of %d bytes: %w", offset, size, err)
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return ctx.Err()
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
