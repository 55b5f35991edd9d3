package filesystem_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestASealedFileIsKeptOnItsOwnFileSystemAndCopiedFromAnother(t *testing.T) {
	t.Parallel()
	const text = "a finished segment"
	dir := t.TempDir()
	store := open(t, dir)
	for key, create := range map[string]func() (int, error){
		"kept":   func() (int, error) { return unix.Open(dir, unix.O_RDWR|unix.O_TMPFILE, 0o600) },
		"copied": func() (int, error) { return unix.MemfdCreate("spool", 0) },
	} {
		descriptor, err := create()
		must(t, err)
		sealed := storage.Sealed{File: os.NewFile(uintptr(descriptor), key)}
		defer sealed.Close()
		_, err = sealed.WriteString(text)
		must(t, errors.Join(err, store.Create(t.Context(), key, sealed, int64(len(text)))))
		storagetest.WantClass(t, store.Create(t.Context(), key, sealed, int64(len(text))), storage.ErrExists)

		stored, readErr := storage.ReadAll(t.Context(), store, key, 100)
		spooled, spoolErr := sealed.Stat()
		named, statErr := os.Stat(filepath.Join(dir, key))
		must(t, errors.Join(readErr, spoolErr, statErr))
		if same := os.SameFile(spooled, named); string(stored) != text || same != (key == "kept") || named.Mode().Perm() != 0o600 {
			t.Errorf("%s holds %q with mode %v; the same file: %v", key, stored, named.Mode(), same)
		}
	}
	wantTree(t, dir, "copied", "kept")
}
