// Package folder is one backup's folder in storage. It alone turns the keys of a
// manifest into keys of the store, and verifies stored objects. It needs no private key.
package folder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Folder is the place of one backup.
type Folder struct {
	Store storage.Store
	ID    string
}

// IDs returns the folders in store whose names are valid backup ids.
func IDs(ctx context.Context, store storage.Store) ([]string, error) {
	names, err := store.Folders(ctx, "")
	return slices.DeleteFunc(names, func(name string) bool { return config.ValidateBackupID(name) != nil }), err
}

// Key turns a key relative to the backup into a key of the store.
func (f Folder) Key(relative string) string { return f.ID + "/" + relative }

// StatManifest returns storage.ErrNotFound for a backup that is unfinished or deleted.
func (f Folder) StatManifest(ctx context.Context) (storage.Object, error) {
	return f.Store.Stat(ctx, f.Key(manifest.FileName))
}

// List returns the objects under prefix. The prefix and their keys are relative to the backup.
func (f Folder) List(ctx context.Context, prefix string) ([]storage.Object, error) {
	var objects []storage.Object
	for object, err := range f.Store.List(ctx, f.Key(prefix)) {
		if err != nil {
			return nil, err
		}
		object.Key = strings.TrimPrefix(object.Key, f.Key(""))
		objects = append(objects, object)
	}
	return objects, nil
}

// Contents lists the backup's own objects, except the manifest. It leaves out what
// else the folder may hold, such as a checkpoint or the backups of another prefix.
func (f Folder) Contents(ctx context.Context) ([]storage.Object, error) {
	definitions, err := f.List(ctx, manifest.DefinitionsFolder)
	if err != nil {
		return nil, err
	}
	segments, err := f.List(ctx, manifest.QueuesFolder)
	return slices.DeleteFunc(append(definitions, segments...), func(o storage.Object) bool { return !manifest.IsContent(o.Key) }), err
}

// Delete removes objects by their relative keys, until one deletion fails.
func (f Folder) Delete(ctx context.Context, keys ...string) error {
	return parallel.Each(ctx, parallel.Requests, keys, func(ctx context.Context, _ int, key string) error {
		return f.Store.Delete(ctx, f.Key(key))
	})
}

// CheckUnlocked returns storage.ErrLocked if storage shows a lock on one of the relative keys.
func (f Folder) CheckUnlocked(ctx context.Context, keys ...string) error {
	return parallel.Each(ctx, parallel.Requests, keys, func(ctx context.Context, _ int, key string) error {
		object, err := f.Store.Stat(ctx, f.Key(key))
		switch {
		case errors.Is(err, storage.ErrNotFound):
			return nil
		case err == nil && object.Lock != "":
			return fmt.Errorf("%q is %w: %s. Delete the backup after the lock has ended", object.Key, storage.ErrLocked, object.Lock)
		default:
			return err
		}
	})
}
