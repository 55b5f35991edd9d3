package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Delete checks that the backups can be removed and, if apply is set, removes
// them; one that is gone already is no error. If any is protected, it removes
// none. One that fails, is locked, is in use or has no sound successor does not
// stop the others. Once the catalogue is read, there is a result beside any error.
func (a *Archive) Delete(ctx context.Context, ids []string, apply bool) (*Pruning, error) {
	for _, id := range ids {
		if err := config.ValidateBackupID(id); err != nil {
			return nil, err
		}
	}
	entries, err := a.List(ctx)
	if err != nil {
		return nil, err
	}
	result, chosen := &Pruning{Entries: entries, Expired: ids}, named(entries, ids)
	guard, err := a.newGuard(ctx, entries, chosen)
	if err == nil {
		err = guard.checkAll(chosen)
	}
	if err != nil {
		return result, err
	}
	outcome := a.deleteEach(ctx, guard, chosen, apply)
	for _, refusal := range outcome.inUse {
		outcome.failures = append(outcome.failures, refusal)
	}
	result.Deleted = outcome.deleted
	return result, errors.Join(outcome.failures...)
}

// named returns the entries that have one of ids.
func named(entries []Entry, ids []string) []Entry {
	sorted := slices.Sorted(slices.Values(ids))
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool {
		_, found := slices.BinarySearch(sorted, e.ID)
		return !found
	})
}

// deletions is what became of the backups that were to be deleted.
type deletions struct {
	deleted  []string
	inUse    []*ProtectedError
	failures []error
}

// deleteEach removes backups that the guard has let through. Without apply it only checks them.
func (a *Archive) deleteEach(ctx context.Context, guard guard, chosen []Entry, apply bool) (outcome deletions) {
	chosen, err := a.withSoundSuccessors(ctx, guard, chosen)
	outcome.failures = append(outcome.failures, err)
	for _, entry := range chosen {
		err := a.checkUnused(ctx, entry.ID, "")
		if err == nil && apply {
			err = a.remove(ctx, entry.ID)
		}
		switch refusal, inUse := errors.AsType[*ProtectedError](err); {
		case inUse:
			outcome.inUse = append(outcome.inUse, refusal)
		case err != nil:
			if outcome.failures = append(outcome.failures, err); ctx.Err() != nil {
				return outcome
			}
		case apply:
			outcome.deleted = append(outcome.deleted, entry.ID)
		}
	}
	if apply {
		a.sweepMarks(ctx)
	}
	return outcome
}

// withSoundSuccessors leaves out the backups whose series' newest complete one
// is damaged, and says so.
func (a *Archive) withSoundSuccessors(ctx context.Context, guard guard, chosen []Entry) ([]Entry, error) {
	var deletable []Entry
	var errs []error
	sound := map[string]bool{}
	for _, entry := range chosen {
		successor, found := guard.newest[entry.Series]
		if _, checked := sound[successor.ID]; found && !checked {
			err := a.checkSuccessor(ctx, successor)
			sound[successor.ID], errs = err == nil, append(errs, err)
		}
		if !found || sound[successor.ID] {
			deletable = append(deletable, entry)
		}
	}
	return deletable, errors.Join(errs...)
}

// checkSuccessor makes sure that the backup for which older ones are given up
// still has its files. They may be the last that can be restored.
func (a *Archive) checkSuccessor(ctx context.Context, entry Entry) error {
	if entry.FormatVersion == 0 {
		return nil // The original tool's files cannot be checked.
	}
	successor, err := a.find(ctx, entry.ID, "")
	if err == nil {
		err = successor.checkStored(ctx)
	}
	if damage, ok := errors.AsType[*Damage](err); ok {
		return fmt.Errorf("%w: the backups of the series of %q stay, because in that newest complete one %q %s; take a new backup first",
			ErrProtected, entry.ID, damage.Key, damage.Problem)
	}
	return err
}

// Destroy removes the one backup whose manifest has the given checksum, even
// the newest of its series, unless it is running or in use. It returns
// ErrChecksum if the id now belongs to another, and nil if the backup is gone.
func (a *Archive) Destroy(ctx context.Context, id, checksum string) error {
	if checksum == "" || id == config.Latest {
		return errors.New("destroying a backup takes its own id and its manifest checksum")
	}
	backup, err := a.Open(ctx, Ref{ID: id, Checksum: checksum})
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case errors.Is(err, ErrUnfinished):
		// These files are the backup's only if a deletion left them.
		if entry, err := a.describeUnfinished(ctx, id); err != nil || !entry.Deleting {
			return err
		}
	case err != nil:
		return err
	case backup.Manifest.Status == Running:
		return &ProtectedError{ID: id, Reason: errRunning}
	}
	defer a.sweepMarks(ctx)
	return a.remove(ctx, id)
}

// remove orders its steps so that it can be killed after any of them. The
// manifest goes before all that it names, so a listed backup is always whole;
// and the marker brackets the rest, so that a second attempt need not wait to
// be sure that no job is writing.
func (a *Archive) remove(ctx context.Context, id string) error {
	manifest, marker := fullKey(id, manifestName), fullKey(id, deletionMarker)
	var keys []string
	for object, err := range a.contents(ctx, id) {
		if err != nil {
			return fmt.Errorf("delete backup %q: %w", id, err)
		}
		if object.Key != marker {
			keys = append(keys, object.Key)
		}
	}
	if err := a.checkUnlocked(ctx, append([]string{manifest}, keys...)); err != nil {
		return fmt.Errorf("backup %q was left whole: %w", id, err)
	}

	if err := a.removeManifest(ctx, id, len(keys) > 0); err != nil {
		return err
	}
	err := inParallel(ctx, requestsAtOnce, keys, func(ctx context.Context, _ int, key string) error {
		return a.store.Delete(ctx, key)
	})
	if err == nil {
		// A bucket that locks each new object has locked the marker. A later prune takes it.
		if err = a.store.Delete(ctx, marker); errors.Is(err, storage.ErrLocked) {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("backup %q was deleted in part: %w; delete it again to remove the rest", id, err)
	}
	return nil
}

// removeManifest returns nil once no restore is using the backup, and none can begin to.
func (a *Archive) removeManifest(ctx context.Context, id string, hasObjects bool) error {
	marker, ownMark := fullKey(id, deletionMarker), deleteMark.newKey(id)
	// A full disk, or a role that may only delete, must not stop a deletion.
	began := time.Now()
	marked := a.putMark(ctx, ownMark) == nil
	defer a.withdraw(ctx, ownMark)
	if err := a.checkUnused(ctx, id, ownMark); err != nil {
		return err
	}
	if hasObjects {
		_ = storage.PutBytes(ctx, a.store, marker, nil)
	}
	if err := a.store.Delete(ctx, fullKey(id, manifestName)); err != nil {
		_ = a.store.Delete(ctx, marker) // Beside a manifest it means nothing.
		return fmt.Errorf("backup %q was not deleted: %w", id, err)
	}
	if marked && time.Since(began) < deleteMark.lifetime/2 {
		return nil // Any restore that has begun since is waiting, and will find the manifest gone.
	}
	// A restore that saw no mark has read the manifest, and needs only the objects.
	err := a.checkUnused(ctx, id, ownMark)
	if errors.Is(err, ErrProtected) {
		return fmt.Errorf("backup %q was deleted in part: a restore began just before its manifest went, so its other files stay. "+
			"Delete it again when the restore has ended", id)
	}
	return err
}

func (a *Archive) checkUnlocked(ctx context.Context, keys []string) error {
	return inParallel(ctx, requestsAtOnce, keys, func(ctx context.Context, _ int, key string) error {
		object, err := a.store.Stat(ctx, key)
		switch {
		case errors.Is(err, storage.ErrNotFound):
			return nil
		case err == nil && object.Lock != "":
			return fmt.Errorf("%q is %w: %s; delete the backup once that has ended", key, storage.ErrLocked, object.Lock)
		default:
			return err
		}
	})
}
