package restore_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// watchedStore counts the segments that are opened.
type watchedStore struct {
	storage.Store

	segments atomic.Int64
}

func (s *watchedStore) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if strings.Contains(key, "/segment-") {
		s.segments.Add(1)
	}
	return s.Store.Open(ctx, key)
}

// readOnlyStore refuses every change.
type readOnlyStore struct{ storage.Store }

func (readOnlyStore) Create(context.Context, string, io.ReaderAt, int64) error {
	return storage.ErrDenied
}

func (readOnlyStore) Put(context.Context, string, io.ReaderAt, int64) error { return storage.ErrDenied }

func (readOnlyStore) Delete(context.Context, string) error { return storage.ErrDenied }
