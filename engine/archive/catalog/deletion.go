package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// errDeletedInPart means that a backup's manifest is gone, and other files of it remain.
var errDeletedInPart = errors.New("deleted in part")

// deletion removes one backup from the catalog.
type deletion struct {
	backup folder.Folder
	mark   *lease.Mark
}

func newDeletion(backup folder.Folder) deletion {
	return deletion{backup: backup, mark: lease.NewMark(backup, lease.Deletion)}
}

// checkUnused returns a [*ProtectedError] if another job has marked the backup.
func (d deletion) checkUnused(ctx context.Context) error {
	restore, err := d.mark.FindOther(ctx, lease.Restore)
	if restore == nil {
		return err
	}
	return &ProtectedError{ID: d.backup.ID, Reason: reason.InUse.Because(
		"a restore is using it, it is being copied, or a new backup is taking segments from it. Try again when that job has ended. If the job was killed, its mark %q expires at %s",
		restore.Key, restore.Modified.Add(lease.Restore.Lifetime).UTC().Format(time.RFC3339))}
}

// begin deletes the manifest, which goes before the other files so that a listed backup is always whole.
// It returns those files. Without apply it only lists them.
func (d deletion) begin(ctx context.Context, refs *references, apply bool) (remains, error) {
	contents, err := d.backup.Contents(ctx)
	if err != nil {
		return remains{}, fmt.Errorf("delete backup %q: %w", d.backup.ID, err)
	}
	left := newRemains(d.backup, contents)
	if !apply {
		return left, nil
	}
	keys := []string{manifest.FileName}
	for _, file := range left.files {
		if !refs.isReferredTo(d.backup.ID, file.Key) {
			keys = append(keys, file.Key)
		}
	}
	if err := d.backup.CheckUnlocked(ctx, keys...); err != nil {
		return remains{}, fmt.Errorf("backup %q was left whole: %w", d.backup.ID, err)
	}
	return left, d.removeManifest(ctx, len(left.files) > 0)
}

// removeManifest returns nil once no restore is using the backup, and none can begin to. It writes
// the deletion marker first, so that a second attempt knows that no job is writing.
func (d deletion) removeManifest(ctx context.Context, hasObjects bool) error {
	store, marker := d.backup.Store, d.backup.Key(manifest.DeletionMarker)
	// A full disk, or a role that may only delete, must not stop a deletion.
	began := time.Now()
	marked := d.mark.Put(ctx) == nil
	defer d.mark.Release(ctx)
	if err := d.checkUnused(ctx); err != nil {
		return err
	}
	if hasObjects {
		_ = storage.PutBytes(ctx, store, marker, nil)
	}
	if err := store.Delete(ctx, d.backup.Key(manifest.FileName)); err != nil {
		_ = store.Delete(ctx, marker) // If this fails, the marker is ignored, because there is a manifest.
		return fmt.Errorf("backup %q was not deleted: %w", d.backup.ID, err)
	}
	if marked && time.Since(began) < lease.Deletion.Lifetime/2 {
		return nil // Any restore that has begun since is waiting, and will find the manifest gone.
	}
	// A restore that saw no mark has read the manifest, and needs only the objects.
	err := d.checkUnused(ctx)
	switch {
	case errors.Is(err, ErrProtected):
		return fmt.Errorf("backup %q was %w: a restore began just before the manifest was deleted, so the other files were kept. "+
			"Delete the backup again when the restore has ended", d.backup.ID, errDeletedInPart)
	case err != nil:
		return deletedInPart(d.backup.ID, err)
	}
	return nil
}

func deletedInPart(id string, cause error) error {
	return fmt.Errorf("backup %q was %w: %w. Delete it again to remove the rest", id, errDeletedInPart, cause)
}
