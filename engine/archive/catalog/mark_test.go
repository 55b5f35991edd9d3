package catalog

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func openOld(t *testing.T, store storage.Store) *archive.Backup {
	t.Helper()
	return at.Must(at.Plain(store).Open(t.Context(), archive.Ref{ID: "old"}))
}

func isPut(request, _ string) bool { return request == "put" }

func TestNoDeletionTakesABackupInUse(t *testing.T) {
	t.Parallel()
	store := series(t)
	a, old, before := at.Plain(store), openOld(t, store), storagetest.Keys(t, store, "old/")
	first, second := at.Must(old.MarkInUse(t.Context(), at.DiscardLog)), at.Must(old.MarkInUse(t.Context(), at.DiscardLog))
	first()

	at.WantEqual(t, "catalog", statuses(t, a), map[string]manifest.Status{"oldest": manifest.Complete, "old": manifest.Complete, "new": manifest.Complete})
	at.WantEqual(t, "valid", at.Must(old.Validate(t.Context(), true)).Valid, true)
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"oldest"}, map[string]reason.Code{"old": reason.InUse})
	for _, apply := range []bool{false, true} {
		_, err := Delete(t.Context(), a, []string{"old"}, apply)
		at.WantError(t, err, ErrProtected, "a restore is using it", ".in-use/old/restore-")
	}
	at.WantError(t, errorOf(Destroy(t.Context(), a, "old", old.Checksum)), ErrProtected, "a restore is using it")
	at.WantEqual(t, "the backup's folder", storagetest.Keys(t, store, "old/"), before)

	second()
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"old"}, nil)
	at.WantEqual(t, "folders", at.Must(store.Folders(t.Context(), "")), []string{"new"})
}

func TestAMarkLastsAsLongAsItsRestoreAndThenExpires(t *testing.T) {
	t.Parallel()
	for name, replaces := range map[string]bool{"ordinary storage": true, "storage that replaces nothing": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := series(t)
				var killed atomic.Bool
				restores := at.Refusing(store, storage.ErrLocked, func(_, key string) bool {
					_, err := store.Stat(t.Context(), key)
					return killed.Load() || !replaces && strings.HasPrefix(key, ".in-use/") && err == nil
				})
				defer at.Must(openOld(t, restores).MarkInUse(t.Context(), at.DiscardLog))()
				a, inUse := at.Plain(store), map[string]reason.Code{"old": reason.InUse}

				time.Sleep(time.Hour + time.Second)
				killed.Store(true)
				time.Sleep(9 * time.Minute)
				wantPruning(t, a, KeepPolicy{Last: 1}, []string{"oldest"}, inUse)
				time.Sleep(time.Minute)
				wantPruning(t, a, KeepPolicy{Last: 1}, []string{"old"}, nil)
				at.WantEqual(t, "folders", at.Must(store.Folders(t.Context(), "")), []string{"new"})
			})
		})
	}
}

func TestAMarkHoldsAgainstAPruneWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	store := series(t)
	defer at.Must(openOld(t, store).MarkInUse(t.Context(), at.DiscardLog))()
	behind := at.Hooked{Store: store, Describe: func(o *storage.Object) { o.Modified = o.Modified.Add(-time.Hour) }}
	_, err := deleteIDs(t.Context(), at.Plain(behind), []string{"old"})
	at.WantError(t, err, ErrProtected, "a restore is using it")
	at.WantRecords(t, at.Plain(store), "old", at.Messages(3))
}

func TestABackupInReadOnlyStorageIsUsedWithoutAMark(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	readOnly := at.Refusing(series(t), storage.ErrDenied, func(request, _ string) bool { return request != "open" })
	at.Must(openOld(t, readOnly).MarkInUse(t.Context(), slog.New(slog.NewTextHandler(&log, nil))))()
	at.WantError(t, errors.New(log.String()), nil, "level=INFO", "cannot be marked as in use")
}

// The restore begins before each write of the deletion in turn, and runs as far as it can.
func TestARestoreThatRacesADeletionIsRefusedOrKeepsItsBackup(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refuse func(request, key string) bool
		// keepsManifest is more than a deletion that cannot write can promise.
		keepsManifest bool
	}{
		"a deletion that can write": {func(string, string) bool { return false }, true},
		"one that can only delete":  {isPut, false},
	} {
		t.Run(name, func(t *testing.T) {
			outcomes := map[bool]int{}
			for step := range int64(8) {
				synctest.Test(t, func(t *testing.T) { outcomes[raceAt(t, step, c.refuse, c.keepsManifest)]++ })
			}
			if outcomes[true] == 0 || outcomes[false] == 0 {
				t.Errorf("the restore won %d times and lost %d, want some of each", outcomes[true], outcomes[false])
			}
		})
	}
}

func raceAt(t *testing.T, step int64, refuse func(request, key string) bool, keepsManifest bool) (restoreWon bool) {
	store := series(t)
	old, marked := openOld(t, store), make(chan error, 1)
	var writes atomic.Int64
	racing := at.Hooked{Store: at.Refusing(store, storage.ErrDenied, refuse), Before: func(_ context.Context, request, _ string) error {
		if request != "open" && writes.Add(1) == step+1 {
			go func() {
				release, err := old.MarkInUse(t.Context(), at.DiscardLog)
				if err == nil {
					t.Cleanup(release)
				}
				marked <- err
			}()
			time.Sleep(time.Second)
		}
		return nil
	}}
	deleted, deleteErr := deleteIDs(t.Context(), at.Plain(racing), []string{"old"})
	if err := <-marked; err != nil {
		at.WantError(t, err, archive.ErrNotFound, "has just been deleted")
		at.NoError(t, deleteErr)
		at.WantEqual(t, "the backup's folder", storagetest.Keys(t, store, "old/"), nil)
		return false
	}
	at.WantEqual(t, "deleted", deleted, nil)
	at.WantEqual(t, "records", at.Must(at.ReadSegments(t.Context(), old, old.Manifest.Queues[0].Segments)), at.Messages(3))
	if keepsManifest || errors.Is(deleteErr, ErrProtected) {
		at.WantError(t, deleteErr, ErrProtected, "a restore is using it")
		at.WantRecords(t, at.Plain(store), "old", at.Messages(3))
	} else {
		at.WantError(t, deleteErr, nil, "deleted in part", "a restore began")
	}
	return true
}

func TestAKilledDeletionDelaysARestoreByAMinuteAtMost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := series(t)
		at.NoError(t, lease.NewMark(folder.Folder{Store: store, ID: "old"}, lease.Deletion).Put(t.Context()))
		start := time.Now()
		at.Must(openOld(t, store).MarkInUse(t.Context(), at.DiscardLog))()
		at.WantEqual(t, "the wait", time.Since(start).Round(time.Second), time.Minute)
		at.Must(openOld(t, store).MarkInUse(t.Context(), at.DiscardLog))()
		at.WantEqual(t, "the next restore's wait", time.Since(start).Round(time.Second), time.Minute)
	})
}
