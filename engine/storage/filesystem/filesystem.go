// Package filesystem stores each object as a private file under a directory.
package filesystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Store is a [storage.Store] in a directory.
type Store struct {
	root string
	// durable is the set of directories whose own names are known to be on disk.
	durable sync.Map
	sweep   sync.Once
}

// New returns the store in dir. The first write creates dir; until then the
// store is empty, and reading it creates nothing.
func New(dir string) (*Store, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("locate storage directory %q: %w", dir, err)
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("storage path %q is a file. Give the directory that holds the backups", root)
	}
	return &Store{root: root}, nil
}

// String implements [storage.Store].
func (s *Store) String() string { return s.root }

// Open implements [storage.Store].
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	var file *os.File
	path, _, err := s.find(ctx, key)
	if err == nil {
		err = retryWhile(ctx, isBusy, func() (err error) {
			file, err = os.Open(path)
			return err
		})
	}
	if isMissing(err) {
		err = storage.ErrNotFound
	}
	if err != nil {
		return nil, s.failure("read", key, err)
	}
	return struct {
		io.ReadCloser
		io.ReaderAt
	}{storage.ReadUntil(ctx, file), file}, nil
}

// Stat implements [storage.Store].
func (s *Store) Stat(ctx context.Context, key string) (storage.Object, error) {
	_, info, err := s.find(ctx, key)
	if err != nil {
		return storage.Object{}, s.failure("look up", key, err)
	}
	return describe(key, info), nil
}

// Delete implements [storage.Store]. It also removes the folders it empties.
func (s *Store) Delete(ctx context.Context, key string) error {
	path, _, err := s.find(ctx, key)
	if err == nil {
		err = retryWhile(ctx, isBusy, func() error { return os.Remove(path) })
	}
	if err != nil && !errors.Is(err, storage.ErrNotFound) && !isMissing(err) {
		return s.failure("delete", key, err)
	}

	// Rmdir, unlike os.Remove, never removes a link to a folder.
	dir := filepath.Dir(path)
	for dir != s.root && syscall.Rmdir(dir) == nil {
		s.durable.Delete(dir)
		dir = filepath.Dir(dir)
	}
	// Callers order their deletions so that a crash between two is harmless.
	if err := syncDir(dir); err != nil && !isMissing(err) {
		return s.failure("delete", key, err)
	}
	return nil
}

// find returns key's path, also with ErrNotFound. Only regular files are
// objects: opening a pipe, say, would never return.
func (s *Store) find(ctx context.Context, key string) (string, fs.FileInfo, error) {
	path, err := s.locate(key)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return "", nil, err
	}
	info, err := os.Stat(path)
	if isMissing(err) || err == nil && !info.Mode().IsRegular() {
		return path, nil, storage.ErrNotFound
	}
	return path, info, err
}

func (s *Store) locate(key string) (string, error) {
	if err := storage.CheckKey(key); err != nil {
		return "", err
	}
	if top, _, _ := strings.Cut(key, "/"); isReserved(top) {
		return "", fmt.Errorf("%w: the name %q is reserved", storage.ErrBadKey, top)
	}
	local, err := filepath.Localize(key)
	if err != nil {
		return "", fmt.Errorf("%w: this operating system does not allow this file name", storage.ErrBadKey)
	}
	return filepath.Join(s.root, local), nil
}

// isReserved reports whether a name in the root is not part of the store. The
// root of a mounted volume has a lost+found that only the superuser can read.
func isReserved(name string) bool {
	return strings.HasPrefix(name, partialPrefix) || name == "lost+found"
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func describe(key string, info fs.FileInfo) storage.Object {
	return storage.Object{Key: key, Size: info.Size(), Modified: info.ModTime()}
}

func (s *Store) failure(step, key string, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		err = fmt.Errorf("%w: %w", storage.ErrDenied, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		err = fmt.Errorf("the disk is full: %w. Free some space, or prune old backups", err)
	}
	return storage.Failure(s, step, key, err)
}

const (
	// busyTimeout is ample for reading the largest manifest, or for a virus scan.
	busyTimeout = 30 * time.Second
	busyPoll    = 20 * time.Millisecond
)

// retryWhile repeats an operation for as long as its file is busy. Windows, and
// its shares on any system, will not replace or delete a file that a reader has open.
func retryWhile(ctx context.Context, busy func(error) bool, operation func() error) error {
	err := wait.Retry(ctx, busyTimeout, busyPoll, busy, operation)
	if busy(err) {
		return fmt.Errorf("%w. The file stayed busy for %v. Close any program that has the file open", err, busyTimeout)
	}
	return err
}
