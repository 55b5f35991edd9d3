package cloud

import (
	"context"
	"crypto/md5" //nolint:gosec // The one transfer checksum that every service verifies.
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// TokenField is the name of the object metadata that holds [Upload.Token].
const TokenField = "upload"

const (
	maxParts        = 10_000
	concurrentParts = 4
)

// Upload is one write of an object.
type Upload struct {
	Key  string
	Size int64
	// Replace is false if the service must refuse a key that is taken.
	Replace bool
	// Token is unique, and of fixed length. Kept with the object, it shows
	// which upload wrote the object when a response was lost.
	Token string

	store   *Store
	data    *borrowedData
	retried atomic.Bool
}

// Part is the data of one request.
type Part struct {
	// Index counts from 0.
	Index int
	Body  *io.SectionReader
	MD5   []byte
}

// Create implements [storage.Store].
func (s *Store) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return storage.Failure(s, "write", key, s.write(ctx, key, data, size, false))
}

// Put implements [storage.Store].
func (s *Store) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return storage.Failure(s, "write", key, s.write(ctx, key, data, size, true))
}

func (s *Store) write(ctx context.Context, key string, data io.ReaderAt, size int64, replace bool) error {
	if err := s.checkKey(key); err != nil {
		return err
	}
	upload := &Upload{Key: s.prefix + key, Size: size, Replace: replace, Token: rand.Text(), store: s, data: &borrowedData{data: data}}
	defer upload.data.end()

	err := asMissingBucket(s.driver.Upload(ctx, upload))
	refusal, refused := errors.AsType[*RefusalError](err)
	taken := errors.Is(err, storage.ErrExists)
	permanent := taken || refused && !refusal.Transient
	mayBeStored := upload.retried.Load() || upload.Parts() > 1
	if !permanent || !mayBeStored {
		return err
	}

	// What the service refused may be the repeat of a request that it had carried out.
	stored, headErr := s.head(ctx, key)
	switch {
	case headErr == nil && stored.Token == upload.Token:
		return nil
	case headErr == nil && !replace:
		return storage.ErrExists
	case headErr != nil && taken && !errors.Is(headErr, storage.ErrNotFound):
		return headErr
	default:
		return err
	}
}

func (u *Upload) partBytes() int64 { return max(u.store.opts.partBytes(), u.Size/maxParts+1) }

// Parts is the number of requests that the data needs.
func (u *Upload) Parts() int { return int(max(u.Size-1, 0)/u.partBytes()) + 1 }

// Retry makes a request until it succeeds or cannot.
func (u *Upload) Retry(ctx context.Context, request func() error) error {
	attempts := 0
	return u.store.retry(ctx, func() error {
		if attempts++; attempts > 1 {
			u.retried.Store(true)
		}
		return request()
	})
}

// SendWhole retries send with all the data as one part.
func (u *Upload) SendWhole(ctx context.Context, send func(context.Context, Part) error) error {
	return u.send(ctx, 0, u.Size, send)
}

// SendParts retries send with each part, a few at a time.
func (u *Upload) SendParts(ctx context.Context, send func(context.Context, Part) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentParts)
	for index := range u.Parts() {
		group.Go(func() error {
			return u.send(ctx, index, min(u.partBytes(), u.Size-int64(index)*u.partBytes()), send)
		})
	}
	return group.Wait()
}

func (u *Upload) send(ctx context.Context, index int, size int64, send func(context.Context, Part) error) error {
	body := func() *io.SectionReader { return io.NewSectionReader(u.data, int64(index)*u.partBytes(), size) }
	digest := md5.New() //nolint:gosec // See the import.
	if err := storage.Copy(ctx, digest, body(), size); err != nil {
		return err
	}
	return u.Retry(ctx, func() error { return send(ctx, Part{Index: index, Body: body(), MD5: digest.Sum(nil)}) })
}

// borrowedData is the caller's data until the write returns. An HTTP client may go on
// reading a request's body after the response, when the caller is reusing it.
type borrowedData struct {
	mu   sync.RWMutex
	data io.ReaderAt
}

func (b *borrowedData) ReadAt(p []byte, offset int64) (int, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.data == nil {
		return 0, fs.ErrClosed
	}
	return b.data.ReadAt(p, offset)
}

func (b *borrowedData) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = nil
}
