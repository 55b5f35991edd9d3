// Package memory is a store that lasts as long as the process, for tests.
package memory

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Store is a [storage.Store] in memory.
type Store struct {
	mu      sync.RWMutex
	entries map[string]entry
}

type entry struct {
	object storage.Object
	data   []byte
}

// New returns an empty store.
func New() *Store { return &Store{entries: map[string]entry{}} }

// String implements [storage.Store].
func (*Store) String() string { return "memory" }

// Create implements [storage.Store].
func (s *Store) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return storage.Failure(s, "write", key, s.write(ctx, key, data, size, false))
}

// Put implements [storage.Store].
func (s *Store) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return storage.Failure(s, "write", key, s.write(ctx, key, data, size, true))
}

func (s *Store) write(ctx context.Context, key string, data io.ReaderAt, size int64, replace bool) error {
	if err := storage.CheckKey(key); err != nil {
		return err
	}
	var content bytes.Buffer
	if err := storage.Copy(ctx, &content, data, size); err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.entries[key]; taken && !replace {
		return storage.ErrExists
	}
	s.entries[key] = entry{storage.Object{Key: key, Size: size, Modified: time.Now()}, content.Bytes()}
	return nil
}

// Open implements [storage.Store].
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	found, err := s.find(ctx, key)
	if err != nil {
		return nil, storage.Failure(s, "read", key, err)
	}
	return storage.ReadUntil(ctx, io.NopCloser(bytes.NewReader(found.data))), nil
}

// Stat implements [storage.Store].
func (s *Store) Stat(ctx context.Context, key string) (storage.Object, error) {
	found, err := s.find(ctx, key)
	return found.object, storage.Failure(s, "look up", key, err)
}

func (s *Store) find(ctx context.Context, key string) (entry, error) {
	if err := cmp.Or(ctx.Err(), storage.CheckKey(key)); err != nil {
		return entry{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	found, ok := s.entries[key]
	if !ok {
		return entry{}, storage.ErrNotFound
	}
	return found, nil
}

// List implements [storage.Store].
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		objects, err := s.under(ctx, prefix)
		if err != nil {
			yield(storage.Object{}, err)
			return
		}
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
	}
}

// Folders implements [storage.Store].
func (s *Store) Folders(ctx context.Context, prefix string) ([]string, error) {
	objects, err := s.under(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, object := range objects {
		if name, _, nested := strings.Cut(object.Key[len(prefix):], "/"); nested {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *Store) under(ctx context.Context, prefix string) ([]storage.Object, error) {
	if err := cmp.Or(ctx.Err(), storage.CheckPrefix(prefix)); err != nil {
		return nil, storage.Failure(s, "list", prefix, err)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var objects []storage.Object
	for key, found := range s.entries {
		if strings.HasPrefix(key, prefix) {
			objects = append(objects, found.object)
		}
	}
	slices.SortFunc(objects, func(a, b storage.Object) int { return cmp.Compare(a.Key, b.Key) })
	return objects, nil
}

// Delete implements [storage.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := cmp.Or(ctx.Err(), storage.CheckKey(key)); err != nil {
		return storage.Failure(s, "delete", key, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, key)
	return nil
}
