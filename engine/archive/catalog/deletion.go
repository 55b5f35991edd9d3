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

// deletion removes one backup from storage.
type deletion struct {
	backup folder.Folder
	mark   *lease.Mark
}

func newDeletion(backup folder.Folder) deletion {
	return deletion{backup: backup, mark: lease.NewMark(backup, lease.Deletion)}
}

// checkUnused returns a [*ProtectedError] if a restore has marked the backup.
func (d deletion) checkUnused(ctx context.Context) error {
	restore, err := d.mark.FindOther(ctx, lease.Restore)
	if restore == nil {
		return err
	}
	return &ProtectedError{ID: d.backup.ID, Reason: reason.InUse.Because(
		"a restore is using it, or it is being copied. Try again when that job has ended. If the job was killed, its mark %q expires at %s",
		restore.Key, restore.Modified.Add(lease.Restore.Lifetime).UTC().Format(time.RFC3339))}
}

// run removes what belongs to the backup alone, and can be killed after any step. The manifest
// is deleted before the other files, so a listed backup is always whole. The deletion marker
// is written first and deleted last, so a second attempt knows that no job is writing.
func (d deletion) run(ctx context.Context) error {
	objects, err := d.backup.Contents(ctx)
	if err != nil {
		return fmt.Errorf("delete backup %q: %w", d.backup.ID, err)
	}
	var keys []string
	for _, object := range objects {
		if object.Key != manifest.DeletionMarker {
			keys = append(keys, object.Key)
		}
	}
	if err := d.backup.CheckUnlocked(ctx, append([]string{manifest.FileName}, keys...)...); err != nil {
		return fmt.Errorf("backup %q was left whole: %w", d.backup.ID, err)
	}
	if err := d.removeManifest(ctx, len(keys) > 0); err != nil {
		return err
	}
	if err = d.backup.Delete(ctx, keys...); err == nil {
		// A bucket that locks each new object has locked the marker. A later prune deletes it.
		if err = d.backup.Delete(ctx, manifest.DeletionMarker); errors.Is(err, storage.ErrLocked) {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("backup %q was deleted in part: %w. Delete it again to remove the rest", d.backup.ID, err)
	}
	return nil
}

// removeManifest returns nil once no restore is using the backup, and none can begin to.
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
	if errors.Is(err, ErrProtected) {
		return fmt.Errorf("backup %q was deleted in part: a restore began just before the manifest was deleted, so the other files were kept. "+
			"Delete the backup again when the restore has ended", d.backup.ID)
	}
	return err
}
