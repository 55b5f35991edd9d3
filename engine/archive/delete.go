package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Delete removes backups, and returns the ids of those it removed; one that is
// gone already is no error. If any is protected, it removes none. One that
// fails, is locked or has no sound successor does not stop the others.
func (a *Archive) Delete(ctx context.Context, ids []string) ([]string, error) {
	for _, id := range ids {
		if err := config.ValidateBackupID(id); err != nil {
			return nil, err
		}
	}
	entries, err := a.List(ctx)
	if err != nil {
		return nil, err
	}
	deletable, err := a.Deletable(ctx, entries, ids)
	errs := []error{err}
	var deleted []string
	for _, id := range deletable {
		err := a.remove(ctx, id)
		if err == nil {
			deleted = append(deleted, id)
		} else if errs = append(errs, err); ctx.Err() != nil {
			break
		}
	}
	return deleted, errors.Join(errs...)
}

// Deletable returns those of ids that [Archive.Delete] would try to remove from
// the catalogue entries, and why it would leave any other that is there.
func (a *Archive) Deletable(ctx context.Context, entries []Entry, ids []string) ([]string, error) {
	guard, chosen := newGuard(entries, time.Now()), named(entries, ids)
	if err := guard.checkAll(chosen); err != nil {
		return nil, err
	}
	var deletable []string
	var errs []error
	sound := map[string]bool{}
	for _, entry := range chosen {
		successor, found := guard.newest[entry.Series]
		if _, checked := sound[successor.ID]; found && !checked {
			err := a.checkSuccessor(ctx, successor)
			sound[successor.ID], errs = err == nil, append(errs, err)
		}
		if !found || sound[successor.ID] {
			deletable = append(deletable, entry.ID)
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
// the newest of its series. It returns ErrChecksum if the id now belongs to
// another, and nil if the backup is gone.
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
		return errRunning(id)
	}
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

	// A full disk, or a role that may only delete, must not stop a deletion.
	_ = storage.PutBytes(ctx, a.store, marker, nil)
	if err := a.store.Delete(ctx, manifest); err != nil {
		_ = a.store.Delete(ctx, marker) // Beside a manifest it means nothing.
		return fmt.Errorf("backup %q was not deleted: %w", id, err)
	}
	err := inParallel(ctx, requestsAtOnce, keys, func(ctx context.Context, _ int, key string) error {
		return a.store.Delete(ctx, key)
	})
	if err == nil {
		err = a.store.Delete(ctx, marker)
	}
	if err != nil {
		return fmt.Errorf("backup %q was deleted in part: %w; delete it again to remove the rest", id, err)
	}
	return nil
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
