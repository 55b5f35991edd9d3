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

func missing(o manifest.Object) *manifest.Damage { return o.Damaged(manifest.Missing, "is missing") }

// Archived is the damage of an object that must leave an offline tier before it can be read.
func Archived(o manifest.Object) *manifest.Damage {
	return o.Damaged(manifest.Archived, "is in an archive tier")
}

func wrongSize(o manifest.Object, size int64) *manifest.Damage {
	return o.Damaged(manifest.WrongSize, "has %d bytes, and the manifest says %d", size, o.SizeBytes)
}

// Check finds the objects that are missing, of the wrong size or in an archive
// tier. It lists the folder, and opens nothing.
func (f Folder) Check(ctx context.Context, objects []manifest.Object) ([]manifest.Damage, error) {
	listing, err := f.List(ctx, "")
	if err != nil {
		return nil, err
	}
	listed := make(map[string]storage.Object, len(listing))
	for _, stored := range listing {
		listed[stored.Key] = stored
	}
	var damage []manifest.Damage
	for _, object := range objects {
		switch stored, found := listed[object.Key]; {
		case !found:
			damage = append(damage, *missing(object))
		case stored.Size != object.SizeBytes:
			damage = append(damage, *wrongSize(object, stored.Size))
		case stored.Archived:
			damage = append(damage, *Archived(object))
		}
	}
	return damage, nil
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
	switch body, err := f.Store.Open(ctx, f.Key(object.Key)); {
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
