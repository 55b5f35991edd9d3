package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// destination is the folder that receives a backup.
type destination struct {
	folder   folder.Folder
	manifest storedManifest
}

// inspect finds what the folder already has of objects. It refuses a folder that is
// the source's own, or that belongs to another backup.
func (d destination) inspect(ctx context.Context, source storage.Store, objects []manifest.Object, log *slog.Logger) (*inventory, error) {
	finished, err := d.hasManifest(ctx)
	if finished || d.manifest.rewritten && errors.Is(err, ErrTaken) {
		err = cmp.Or(d.checkApartFrom(ctx, source), err)
	}
	if err != nil {
		return nil, err
	}
	found, err := takeInventory(ctx, d.folder, objects, log)
	if err != nil {
		return nil, destinationFailure(err)
	}
	if found.finished = finished; finished {
		return found, nil
	}
	if key := found.keyOfAnotherBackup(); key != "" {
		return nil, errUnfinishedOther(key)
	}
	if len(found.archived) > 0 { // The manifest is written only once every object has been verified.
		return nil, destinationFailure(folder.Archived(found.archived[0]))
	}
	return found, nil
}

func errUnfinishedOther(key string) error {
	return fmt.Errorf("%w by an unfinished backup, whose file %q does not match the source. Another job may still be writing there. "+
		"Copy to another prefix or directory, or delete that folder once no job is using it", ErrTaken, key)
}

// hasManifest reports whether the folder has the source's manifest. Any other manifest is ErrTaken.
func (d destination) hasManifest(ctx context.Context) (bool, error) {
	err := d.folder.Verify(ctx, d.manifest.Object, nil)
	switch damage, damaged := errors.AsType[*manifest.Damage](err); {
	case !damaged, damage.Kind == manifest.Archived:
		return err == nil, destinationFailure(err)
	case damage.Kind == manifest.Missing:
		return false, nil
	}
	return false, fmt.Errorf("%w by a backup with a different manifest, which is never replaced. "+
		"Copy to another prefix or directory, or delete that backup first", ErrTaken)
}

// checkApartFrom writes a mark here, and looks for it in source. Names cannot decide this:
// one place can have several, and two services can have buckets of the same name.
func (d destination) checkApartFrom(ctx context.Context, source storage.Store) error {
	mark := lease.NewMark(d.folder, lease.Restore)
	if err := mark.Put(ctx); err != nil {
		return destinationFailure(err)
	}
	defer mark.Release(ctx)
	same, err := mark.IsIn(ctx, source)
	if same {
		return fmt.Errorf("%w. Choose another bucket, prefix or directory", ErrSameStorage)
	}
	return sourceFailure(err)
}

// create stores an object that was absent. If another process has stored that key
// since, it may be a second copy of the same backup, and its bytes decide.
func (d destination) create(ctx context.Context, object manifest.Object, data io.ReaderAt) error {
	err := d.folder.Store.Create(ctx, d.folder.Key(object.Key), data, object.SizeBytes)
	if errors.Is(err, storage.ErrExists) {
		if err = d.folder.Verify(ctx, object, nil); errors.Is(err, manifest.ErrDamaged) {
			return errUnfinishedOther(object.Key)
		}
	}
	return destinationFailure(err)
}

// replace overwrites an object that is wrong, unless another backup has been finished in the folder since.
func (d destination) replace(ctx context.Context, object manifest.Object, data io.ReaderAt) error {
	if _, err := d.hasManifest(ctx); err != nil {
		return err
	}
	return destinationFailure(d.folder.Store.Put(ctx, d.folder.Key(object.Key), data, object.SizeBytes))
}

// commit makes the copy a backup. It first looks for the objects again, because a
// prune may have mistaken those of an interrupted copy for abandoned ones.
func (d destination) commit(ctx context.Context, objects []manifest.Object) error {
	err := d.folder.CheckStillStored(ctx, objects)
	if errors.Is(err, folder.ErrLost) {
		err = fmt.Errorf("%w. Copy the backup again", err)
	}
	if err != nil {
		return destinationFailure(err)
	}
	if finished, err := d.hasManifest(ctx); finished || err != nil {
		return err
	}
	err = storage.CreateBytes(ctx, d.folder.Store, d.folder.Key(manifest.FileName), d.manifest.data)
	if errors.Is(err, storage.ErrExists) {
		if finished, err := d.hasManifest(ctx); finished || err != nil {
			return err
		}
	}
	return destinationFailure(err)
}
