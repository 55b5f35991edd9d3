package filesystem_test

import (
	"path/filepath"
	"testing"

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
