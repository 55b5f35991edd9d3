package filesystem

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Copy implements [storage.Copier] with a hard link. No write of this store changes a file in place.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	return s.failure("copy to", to, s.link(ctx, from, to))
}

// CopiesAreLinks implements [storage.Copier].
func (s *Store) CopiesAreLinks() bool { return true }

func (s *Store) link(ctx context.Context, from, to string) error {
	original, _, err := s.find(ctx, from)
	if err == nil {
		// A hard link to a symbolic link would depend on a file that can be deleted.
		original, err = filepath.EvalSymlinks(original)
	}
	if err != nil {
		return err
	}
	path, err := s.locate(to)
	if err != nil {
		return err
	}
	switch err := s.publish(original, path, os.Link); {
	case errors.Is(err, fs.ErrExist):
		return storage.ErrExists
	case isMissing(err):
		return storage.ErrNotFound
	case err != nil:
		return err
	}
	return s.syncFolders(filepath.Dir(path))
}
