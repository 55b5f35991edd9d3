package filesystem

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// List implements [storage.Store]. It does not enter links to folders, so that
// deleting what it lists cannot reach outside the prefix.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		_, err := s.walk(ctx, prefix, func(object storage.Object) bool { return yield(object, nil) })
		if err != nil {
			yield(storage.Object{}, s.failure("list", prefix, err))
		}
	}
}

// Folders implements [storage.Store].
func (s *Store) Folders(ctx context.Context, prefix string) ([]string, error) {
	_, entries, err := s.readFolder(ctx, prefix)
	if err != nil {
		return nil, s.failure("list", prefix, err)
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		// A folder that cannot be read is included, so that the caller gets the error when it lists that folder.
		if empty, _ := s.walk(ctx, prefix+keyPart(entry), func(storage.Object) bool { return false }); !empty {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return names, s.failure("list", prefix, ctx.Err())
}

// walk visits the objects under prefix in key order, and reports whether it
// reached the end.
func (s *Store) walk(ctx context.Context, prefix string, visit func(storage.Object) bool) (bool, error) {
	dir, entries, err := s.readFolder(ctx, prefix)
	if err != nil {
		return false, err
	}
	for _, entry := range entries {
		key := prefix + keyPart(entry)
		if entry.IsDir() {
			if finished, err := s.walk(ctx, key, visit); !finished {
				return false, err
			}
			continue
		}
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		switch {
		case isMissing(err): // Deleted since the folder was read.
		case err != nil:
			return false, err
		case info.Mode().IsRegular() && !visit(describe(key, info)):
			return false, nil
		}
	}
	return true, nil
}

// readFolder returns prefix's directory, and those of its entries that a key
// can name, in key order.
func (s *Store) readFolder(ctx context.Context, prefix string) (dir string, entries []fs.DirEntry, err error) {
	if err := cmp.Or(ctx.Err(), storage.CheckPrefix(prefix)); err != nil {
		return "", nil, err
	}
	dir = s.root
	if prefix != "" {
		if dir, err = s.locate(strings.TrimSuffix(prefix, "/")); err != nil {
			return "", nil, err
		}
	}
	entries, err = os.ReadDir(dir)
	if err != nil && !isMissing(err) {
		return "", nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		_, err := s.locate(prefix + entry.Name())
		return err != nil
	})
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(keyPart(a), keyPart(b)) })
	return dir, entries, nil
}

func keyPart(entry fs.DirEntry) string {
	if entry.IsDir() {
		return entry.Name() + "/"
	}
	return entry.Name()
}
