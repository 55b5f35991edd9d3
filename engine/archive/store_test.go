package archive

import (
	"context"
	"io"
	"iter"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

func readKey(tb testing.TB, store storage.Store, key string) []byte {
	tb.Helper()
	return must(storage.ReadAll(tb.Context(), store, key, 1<<30))
}

func putKey(tb testing.TB, store storage.Store, key string, data []byte) {
	tb.Helper()
	noError(tb, storage.PutBytes(tb.Context(), store, key, data))
}

func flipBit(t *testing.T, store storage.Store, key string, bit int) {
	t.Helper()
	data := readKey(t, store, key)
	data[bit/8] ^= 1 << (bit % 8)
	putKey(t, store, key, data)
}

// hooked is a store that a test can watch and spoil. Either function may be nil.
type hooked struct {
	storage.Store

	// before fails a "create", "put", "open" or "delete" by returning an error.
	before func(ctx context.Context, request, key string) error
	// describe edits what the store says of an object.
	describe func(*storage.Object)
}

func (h hooked) hook(ctx context.Context, request, key string) error {
	if h.before == nil {
		return nil
	}
	return h.before(ctx, request, key)
}

func (h hooked) edit(object storage.Object) storage.Object {
	if h.describe != nil {
		h.describe(&object)
	}
	return object
}

func (h hooked) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := h.hook(ctx, "create", key); err != nil {
		return err
	}
	return h.Store.Create(ctx, key, data, size)
}

func (h hooked) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := h.hook(ctx, "put", key); err != nil {
		return err
	}
	return h.Store.Put(ctx, key, data, size)
}

func (h hooked) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := h.hook(ctx, "open", key); err != nil {
		return nil, err
	}
	return h.Store.Open(ctx, key)
}

func (h hooked) Delete(ctx context.Context, key string) error {
	if err := h.hook(ctx, "delete", key); err != nil {
		return err
	}
	return h.Store.Delete(ctx, key)
}

func (h hooked) Stat(ctx context.Context, key string) (storage.Object, error) {
	object, err := h.Store.Stat(ctx, key)
	return h.edit(object), err
}

func (h hooked) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for object, err := range h.Store.List(ctx, prefix) {
			if !yield(h.edit(object), err) {
				return
			}
		}
	}
}

// gated returns a store whose creates wait until open is closed.
func gated(store storage.Store, open <-chan struct{}) storage.Store {
	return hooked{Store: store, before: func(ctx context.Context, request, _ string) error {
		if request != "create" {
			return nil
		}
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
}
