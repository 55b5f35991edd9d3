// Package folder is one backup's folder in storage. It alone turns the keys of a
// manifest into keys of the store, and verifies stored objects. It needs no private key.
package folder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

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

// Holder returns the folder in which one of the backup's objects is stored.
func (f Folder) Holder(object manifest.Object) Folder {
	return Folder{Store: f.Store, ID: cmp.Or(object.StoredIn, f.ID)}
}

// KeyOf returns the key in the store of one of the backup's objects.
func (f Folder) KeyOf(object manifest.Object) string { return f.Holder(object).Key(object.Key) }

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

func missing(o manifest.Object) *manifest.Damage { return o.Damaged(manifest.Missing, "is missing") }

// Archived is the damage of an object that must leave an offline tier before it can be read.
func Archived(o manifest.Object) *manifest.Damage {
	return o.Damaged(manifest.Archived, "is in an archive tier")
}

func wrongSize(o manifest.Object, size int64) *manifest.Damage {
	return o.Damaged(manifest.WrongSize, "has %d bytes, and the manifest says %d", size, o.SizeBytes)
}

// Listing is what storage lists in the folders that hold some of a backup's objects.
type Listing struct {
	backup Folder
	stored map[string]storage.Object
}

// ListHolders lists each folder that holds one of objects.
func (f Folder) ListHolders(ctx context.Context, objects []manifest.Object) (Listing, error) {
	ids := map[string]bool{}
	for _, object := range objects {
		ids[f.Holder(object).ID] = true
	}
	listing, mu := Listing{backup: f, stored: make(map[string]storage.Object, len(objects))}, sync.Mutex{}
	return listing, parallel.Each(ctx, parallel.Requests, slices.Collect(maps.Keys(ids)), func(ctx context.Context, _ int, id string) error {
		for stored, err := range f.Store.List(ctx, Folder{ID: id}.Key("")) {
			if err != nil {
				return err
			}
			mu.Lock()
			listing.stored[stored.Key] = stored
			mu.Unlock()
		}
		return nil
	})
}

// Find returns the object as it is listed, and its damage if it is missing, of the wrong size or in an archive tier.
func (l Listing) Find(object manifest.Object) (storage.Object, *manifest.Damage) {
	switch stored, found := l.stored[l.backup.KeyOf(object)]; {
	case !found:
		return stored, missing(object)
	case stored.Size != object.SizeBytes:
		return stored, wrongSize(object, stored.Size)
	case stored.Archived:
		return stored, Archived(object)
	default:
		return stored, nil
	}
}

// Check finds the objects that are missing, of the wrong size or in an archive
// tier. It lists their folders, and opens nothing.
func (f Folder) Check(ctx context.Context, objects []manifest.Object) ([]manifest.Damage, error) {
	listing, err := f.ListHolders(ctx, objects)
	if err != nil {
		return nil, err
	}
	var damage []manifest.Damage
	for _, object := range objects {
		if _, found := listing.Find(object); found != nil {
			damage = append(damage, *found)
		}
	}
	return damage, nil
}

// Lost finds the objects that are missing or of the wrong size. An object in an archive tier is not lost.
func (f Folder) Lost(ctx context.Context, objects []manifest.Object) ([]manifest.Damage, error) {
	damage, err := f.Check(ctx, objects)
	return slices.DeleteFunc(damage, func(d manifest.Damage) bool { return d.Kind == manifest.Archived }), err
}

// ErrLost means that an object which a job has stored, or refers to, is no longer as it was.
var ErrLost = errors.New("another process has deleted or changed that file")

// CheckStillStored returns ErrLost if one of objects is lost.
func (f Folder) CheckStillStored(ctx context.Context, objects []manifest.Object) error {
	lost, err := f.Lost(ctx, objects)
	if len(lost) > 0 {
		return fmt.Errorf("%q %s, so %w", lost[0].Key, lost[0].Problem, ErrLost)
	}
	return err
}

// Verifier reads an object, and ends with io.EOF only if its size and checksum
// match the manifest. It keeps returning its first error.
type Verifier struct {
	// Body is the object as storage opened it. The caller closes it.
	Body   io.ReadCloser
	object manifest.Object
	digest hash.Hash
	size   int64
	err    error
}

// Open starts to read an object. One that is missing or archived is a [*manifest.Damage].
func (f Folder) Open(ctx context.Context, object manifest.Object) (*Verifier, error) {
	switch body, err := f.Store.Open(ctx, f.KeyOf(object)); {
	case errors.Is(err, storage.ErrNotFound):
		return nil, missing(object)
	case errors.Is(err, storage.ErrArchived):
		return nil, Archived(object)
	case err != nil:
		return nil, err
	default:
		return &Verifier{Body: body, object: object, digest: sha256.New()}, nil
	}
}

func (v *Verifier) Read(p []byte) (n int, err error) {
	if v.err != nil {
		return 0, v.err
	}
	n, v.err = v.Body.Read(p)
	v.digest.Write(p[:n])
	v.size += int64(n)
	switch {
	case v.size > v.object.SizeBytes:
		n, v.err = 0, v.object.Damaged(manifest.WrongSize, "is longer than the %d bytes that the manifest says", v.object.SizeBytes)
	case v.err != io.EOF: //nolint:errorlint // A wrapped EOF is a failure of storage, not the end.
	case v.size < v.object.SizeBytes:
		v.err = wrongSize(v.object, v.size)
	case manifest.FormatChecksum(v.digest.Sum(nil)) != v.object.Checksum:
		v.err = v.object.Damaged(manifest.WrongChecksum, "is damaged: it does not match its checksum")
	}
	return n, v.err
}

// Verify checks an object's size and checksum. If read is not nil, it is given the bytes
// as they arrive, and what it saw is verified only once Verify returns nil. A failure of
// storage or a wrong checksum explains any error of read, and so is returned instead.
func (f Folder) Verify(ctx context.Context, object manifest.Object, read func(stored io.Reader) error) error {
	stored, err := f.Open(ctx, object)
	if err != nil {
		return err
	}
	if read != nil {
		err = read(stored)
	}
	_, restErr := storage.CopyAll(io.Discard, stored)
	return cmp.Or(errors.Join(restErr, stored.Body.Close()), err)
}
