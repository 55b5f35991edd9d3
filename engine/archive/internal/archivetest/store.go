package archivetest

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// ReadKey returns an object.
func ReadKey(tb testing.TB, store storage.Store, key string) []byte {
	tb.Helper()
	return Must(storage.ReadAll(tb.Context(), store, key, 1<<30))
}

// PutKey replaces an object.
func PutKey(tb testing.TB, store storage.Store, key string, data []byte) {
	tb.Helper()
	NoError(tb, storage.PutBytes(tb.Context(), store, key, data))
}

// FlipBit damages an object.
func FlipBit(t *testing.T, store storage.Store, key string, bit int) {
	t.Helper()
	data := ReadKey(t, store, key)
	data[bit/8] ^= 1 << (bit % 8)
	PutKey(t, store, key, data)
}

// Hooked is a store that a test can watch and make fail. Either function may be nil.
type Hooked struct {
	storage.Store

	// Before fails a "create", "put", "open" or "delete" by returning an error.
	Before func(ctx context.Context, request, key string) error
	// Describe edits what the store says of an object.
	Describe func(*storage.Object)
}

func (h Hooked) hook(ctx context.Context, request, key string) error {
	if h.Before == nil {
		return nil
	}
	return h.Before(ctx, request, key)
}

func (h Hooked) edit(object storage.Object) storage.Object {
	if h.Describe != nil {
		h.Describe(&object)
	}
	return object
}

// Create implements [storage.Store].
func (h Hooked) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := h.hook(ctx, "create", key); err != nil {
		return err
	}
	return h.Store.Create(ctx, key, data, size)
}

// Put implements [storage.Store].
func (h Hooked) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := h.hook(ctx, "put", key); err != nil {
		return err
	}
	return h.Store.Put(ctx, key, data, size)
}

// Open implements [storage.Store].
func (h Hooked) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := h.hook(ctx, "open", key); err != nil {
		return nil, err
	}
	return h.Store.Open(ctx, key)
}

// Delete implements [storage.Store].
func (h Hooked) Delete(ctx context.Context, key string) error {
	if err := h.hook(ctx, "delete", key); err != nil {
		return err
	}
	return h.Store.Delete(ctx, key)
}

// Stat implements [storage.Store].
func (h Hooked) Stat(ctx context.Context, key string) (storage.Object, error) {
	object, err := h.Store.Stat(ctx, key)
	return h.edit(object), err
}

// List implements [storage.Store].
func (h Hooked) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for object, err := range h.Store.List(ctx, prefix) {
			if !yield(h.edit(object), err) {
				return
			}
		}
	}
}

// Refusing returns a store that fails the requests for which when is true.
func Refusing(store storage.Store, err error, when func(request, key string) bool) storage.Store {
	return Hooked{Store: store, Before: func(_ context.Context, request, key string) error {
		if when(request, key) {
			return err
		}
		return nil
	}}
}

// RewriteManifest edits the stored JSON as a forger would.
func RewriteManifest(t *testing.T, store storage.Store, id string, edit func(*manifest.Manifest)) {
	t.Helper()
	var m manifest.Manifest
	NoError(t, json.Unmarshal(ReadKey(t, store, id+"/manifest.json"), &m))
	edit(&m)
	PutKey(t, store, id+"/manifest.json", Must(json.Marshal(m)))
}
