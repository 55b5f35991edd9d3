package filesystem

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	// partialPrefix starts the name of a file that is still being written. All
	// of them are in the root, so that one listing finds the abandoned ones.
	partialPrefix = ".partial-"
	// abandonedAfter is how long after its last write a partial file counts as
	// abandoned. Its writer may be on another machine.
	abandonedAfter = 15 * time.Minute
	// folderAttempts bounds the race with deletions, which remove empty folders.
	folderAttempts = 100
	folderMode     = 0o700
)

// Create implements [storage.Store].
func (s *Store) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return s.failure("write", key, s.write(ctx, key, data, size, moveIfFree))
}

// Put implements [storage.Store].
func (s *Store) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return s.failure("write", key, s.write(ctx, key, data, size, os.Rename))
}

// write gives the bytes their name only once they are on disk, and returns
// only once the name is too.
func (s *Store) write(ctx context.Context, key string, data io.ReaderAt, size int64, move func(from, to string) error) error {
	path, err := s.locate(key)
	if err != nil {
		return err
	}
	s.sweep.Do(s.removeAbandoned)

	partial, err := s.stage(ctx, data, size)
	if err == nil {
		err = retryWhile(ctx, isTargetBusy, func() error { return s.publish(partial, path, move) })
	}
	if err != nil {
		_ = os.Remove(partial) // If this fails, a later run removes the file.
		return err
	}
	return s.syncFolders(filepath.Dir(path))
}

// stage puts the data on disk in a partial file, whose name it returns on failure too.
func (s *Store) stage(ctx context.Context, data io.ReaderAt, size int64) (string, error) {
	if sealed, ok := data.(storage.Sealed); ok && ctx.Err() == nil {
		// Linking fails across file systems, and a copy is made instead.
		if name := filepath.Join(s.root, partialPrefix+rand.Text()); linkNameless(sealed.File, name) == nil {
			// A spool file may be old enough to look abandoned.
			return name, errors.Join(os.Chtimes(name, time.Time{}, time.Now()), sealed.Sync())
		}
	}
	file, err := os.CreateTemp(s.root, partialPrefix)
	if isMissing(err) {
		if err = s.makeFolder(s.root); err == nil {
			file, err = os.CreateTemp(s.root, partialPrefix)
		}
	}
	if err != nil {
		return "", err
	}
	if err = storage.Copy(ctx, file, data, size); err == nil {
		err = file.Sync()
	}
	return file.Name(), errors.Join(err, file.Close())
}

func (s *Store) publish(partial, path string, move func(from, to string) error) error {
	err := move(partial, path)
	for attempt := 0; errors.Is(err, fs.ErrNotExist) && attempt < folderAttempts; attempt++ {
		if err = s.makeFolder(filepath.Dir(path)); err == nil {
			err = move(partial, path)
		}
	}
	return err
}

// makeFolder is os.MkdirAll that notes which names are not yet on disk.
func (s *Store) makeFolder(dir string) error {
	err := os.Mkdir(dir, folderMode)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = s.makeFolder(parent); err == nil {
			err = os.Mkdir(dir, folderMode)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	case len(dir) <= len(s.root):
		// syncFolders stops at the root: what is above need not be readable.
		if err := syncDir(filepath.Dir(dir)); !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	s.durable.Delete(dir)
	return nil
}

// syncFolders flushes dir, and the name of each folder down to it unless that
// was done before. A folder that exists may be another writer's, not yet flushed.
func (s *Store) syncFolders(dir string) error {
	if err := syncDir(dir); err != nil {
		return err
	}
	for ; dir != s.root; dir = filepath.Dir(dir) {
		if _, done := s.durable.Load(dir); done {
			continue
		}
		if err := syncDir(filepath.Dir(dir)); err != nil {
			return err
		}
		s.durable.Store(dir, struct{}{})
	}
	return nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot flush a directory; NTFS journals names.
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = file.Sync(); isUnsupported(err) {
		err = nil // Network file systems commit names as they make them.
	}
	return errors.Join(err, file.Close())
}

// moveIfFree renames a file unless the new name is taken, in one step. File
// systems offer that by a flag to rename (not NFS) or by hard links (not SMB or FAT).
func moveIfFree(from, to string) error {
	err := renameExclusive(from, to)
	if isUnsupported(err) {
		if err = os.Link(from, to); err == nil {
			_ = os.Remove(from) // If this fails, a later run removes the file.
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return storage.ErrExists
	case isUnsupported(err):
		return fmt.Errorf("this file system cannot create a file atomically: %w. For a mounted bucket, use the s3, gcs or azure backend", err)
	}
	return err
}

func isUnsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL)
}

// removeAbandoned ignores errors, because a leftover file must not fail a write.
func (s *Store) removeAbandoned() {
	entries, _ := os.ReadDir(s.root)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), partialPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(s.root, entry.Name()))
		}
	}
}
