package filesystem_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// newStore returns a store whose directory does not exist yet.
func newStore(t *testing.T) (store storage.Store, root string) {
	t.Helper()
	root = filepath.Join(t.TempDir(), "var", "backups")
	return open(t, root), root
}

func open(t *testing.T, root string) storage.Store {
	t.Helper()
	store, err := filesystem.New(root)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store {
		t.Helper()
		store, _ := newStore(t)
		return store
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantTree compares all that is under root, hidden files included.
func wantTree(t *testing.T, root string, want ...string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		got = append(got, path)
		return err
	}))
	if !slices.Equal(got[1:], want) {
		t.Errorf("the directory holds %q, want %q", got[1:], want)
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	store, root := newStore(t)
	_, err := store.Open(t.Context(), "a/key")
	storagetest.WantClass(t, err, storage.ErrNotFound)
	if keys := storagetest.Keys(t, store, ""); len(keys) > 0 {
		t.Errorf("got keys %q", keys)
	}
	must(t, store.Delete(t.Context(), "a/key"))
	wantTree(t, filepath.Dir(filepath.Dir(root)))
}

func TestFilesAndFoldersArePrivate(t *testing.T) {
	store, root := newStore(t)
	storagetest.Create(t, store, "a/key", nil)
	for path, want := range map[string]fs.FileMode{"..": 0o700, ".": 0o700, "a": 0o700, "a/key": 0o600} {
		info, err := os.Stat(filepath.Join(root, path))
		must(t, err)
		if got := info.Mode().Perm(); got != want && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v, want %v", path, got, want)
		}
	}
}

func TestFilesOfKilledWritersAreHiddenThenRemoved(t *testing.T) {
	root := t.TempDir()
	for name, age := range map[string]time.Duration{".partial-dead": time.Hour, ".partial-live": time.Second} {
		path, written := filepath.Join(root, name), time.Now().Add(-age)
		must(t, errors.Join(os.WriteFile(path, []byte("half"), 0o600), os.Chtimes(path, written, written)))
	}
	store := open(t, root)
	if keys := storagetest.Keys(t, store, ""); len(keys) > 0 {
		t.Errorf("got keys %q", keys)
	}
	wantTree(t, root, ".partial-dead", ".partial-live")

	storagetest.Create(t, store, "key", nil)
	storagetest.WantClass(t, storage.CreateBytes(t.Context(), store, "key", nil), storage.ErrExists)
	wantTree(t, root, ".partial-live", "key")
}

func TestWritesSurviveDeletionsThatRemoveTheirFolders(t *testing.T) {
	store, root := newStore(t)
	var group errgroup.Group
	for writer := range 4 {
		key := fmt.Sprintf("a/b/c/%d", writer)
		group.Go(func() (err error) {
			for round := 0; round < 200 && err == nil; round++ {
				err = errors.Join(storage.CreateBytes(t.Context(), store, key, nil), store.Delete(t.Context(), key))
			}
			return err
		})
	}
	must(t, group.Wait())
	wantTree(t, root)
}

func TestWhatIsNotAnObjectIsIgnored(t *testing.T) {
	store, root := newStore(t)
	outside := t.TempDir()
	storagetest.Create(t, store, "backup/key", []byte("x"))
	storagetest.Create(t, open(t, outside), "precious", []byte("x"))
	storagetest.Create(t, open(t, filepath.Join(root, "lost+found")), "orphan", []byte("x"))
	must(t, errors.Join(
		os.MkdirAll(filepath.Join(root, "empty", "too"), 0o700),
		os.Symlink("backup", filepath.Join(root, "alias")),
		os.Symlink(outside, filepath.Join(root, "backup", "elsewhere")),
		os.Symlink("nowhere", filepath.Join(root, "dangling")),
	))
	folders, err := store.Folders(t.Context(), "")
	must(t, err)
	if keys := storagetest.Keys(t, store, ""); !slices.Equal(keys, []string{"backup/key"}) || !slices.Equal(folders, []string{"backup"}) {
		t.Errorf("got keys %q and folders %q", keys, folders)
	}
}

func TestAFileIsNoStore(t *testing.T) {
	store, root := newStore(t)
	storagetest.Create(t, store, "manifest.json", nil)
	if _, err := filesystem.New(filepath.Join(root, "manifest.json")); !strings.Contains(fmt.Sprint(err), "is a file") {
		t.Errorf("got error %v", err)
	}
}

// brokenDisk fails half-way through a write. No portable test can fill or
// remount a real disk, so the system's error comes by way of the data.
type brokenDisk syscall.Errno

func (d brokenDisk) ReadAt(p []byte, offset int64) (int, error) {
	if offset > 0 {
		return 0, syscall.Errno(d)
	}
	return len(p), nil
}

func TestDiskErrorsAreExplainedAndLeaveNothing(t *testing.T) {
	store, root := newStore(t)
	write := func(errno syscall.Errno) error { return store.Create(t.Context(), "a/key", brokenDisk(errno), 1<<20) }
	if err := write(syscall.ENOSPC); !strings.Contains(fmt.Sprint(err), "the disk is full") {
		t.Errorf("got error %v", err)
	}
	storagetest.WantClass(t, write(syscall.EROFS), storage.ErrDenied)
	storagetest.WantClass(t, write(syscall.EACCES), storage.ErrDenied)
	wantTree(t, root)
}
