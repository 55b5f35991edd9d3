package filesystem_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

func TestASealedFileIsKeptOnItsOwnFileSystemAndCopiedFromAnother(t *testing.T) {
	t.Parallel()
	const text = "a finished segment"
	dir := t.TempDir()
	store, err := filesystem.New(dir)
	if err != nil {
		t.Fatal(err)
	}
	for key, open := range map[string]func() (int, error){
		"kept":   func() (int, error) { return unix.Open(dir, unix.O_RDWR|unix.O_TMPFILE, 0o600) },
		"copied": func() (int, error) { return unix.MemfdCreate("spool", 0) },
	} {
		descriptor, err := open()
		if err != nil {
			t.Fatal(err)
		}
		sealed := storage.Sealed{File: os.NewFile(uintptr(descriptor), key)}
		defer sealed.Close()
		_, err = sealed.WriteString(text)
		if err := errors.Join(err, store.Create(t.Context(), key, sealed, int64(len(text)))); err != nil {
			t.Fatal(err)
		}
		if err := store.Create(t.Context(), key, sealed, int64(len(text))); !errors.Is(err, storage.ErrExists) {
			t.Errorf("creating %s again gave %v", key, err)
		}

		stored, readErr := storage.ReadAll(t.Context(), store, key, 100)
		spooled, spoolErr := sealed.Stat()
		named, statErr := os.Stat(filepath.Join(dir, key))
		if err := errors.Join(readErr, spoolErr, statErr); err != nil {
			t.Fatal(err)
		}
		if same := os.SameFile(spooled, named); string(stored) != text || same != (key == "kept") || named.Mode().Perm() != 0o600 {
			t.Errorf("%s holds %q with mode %v; the same file: %v", key, stored, named.Mode(), same)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the store's folder has %v", entries)
	}
}
