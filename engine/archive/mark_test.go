package archive

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

var discardLog = slog.New(slog.DiscardHandler)

func openOld(t *testing.T, store storage.Store) *Backup {
	t.Helper()
	return must(plainArchive(store).Open(t.Context(), Ref{ID: "old"}))
}

// refusing returns a store that fails the requests for which when is true.
func refusing(store storage.Store, err error, when func(request, key string) bool) storage.Store {
	return hooked{Store: store, before: func(_ context.Context, request, key string) error {
		if when(request, key) {
			return err
		}
		return nil
	}}
}

func isPut(request, _ string) bool { return request == "put" }

func TestNoDeletionTakesABackupInUse(t *testing.T) {
	t.Parallel()
	store := series(t)
	a, old, before := plainArchive(store), openOld(t, store), storagetest.Keys(t, store, "old/")
	first, second := must(old.MarkInUse(t.Context(), discardLog)), must(old.MarkInUse(t.Context(), discardLog))
	first()

	wantEqual(t, "catalogue", statuses(t, a), map[string]Status{"oldest": Complete, "old": Complete, "new": Complete})
	wantEqual(t, "valid", must(old.Validate(t.Context(), true)).Valid, true)
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"oldest"}, map[string]reason.Code{"old": reason.InUse})
	for _, apply := range []bool{false, true} {
		_, err := a.Delete(t.Context(), []string{"old"}, apply)
		wantError(t, err, ErrProtected, "a restore is using it", ".in-use/old/restore-")
	}
	wantError(t, a.Destroy(t.Context(), "old", old.Checksum), ErrProtected, "a restore is using it")
	wantEqual(t, "the backup's folder", storagetest.Keys(t, store, "old/"), before)

	second()
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"old"}, nil)
	wantEqual(t, "folders", must(store.Folders(t.Context(), "")), []string{"new"})
}

func TestAMarkLastsAsLongAsItsRestoreAndThenLapses(t *testing.T) {
	t.Parallel()
	for name, replaces := range map[string]bool{"ordinary storage": true, "storage that replaces nothing": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := series(t)
				var killed atomic.Bool
				restores := refusing(store, storage.ErrLocked, func(_, key string) bool {
					_, err := store.Stat(t.Context(), key)
					return killed.Load() || !replaces && strings.HasPrefix(key, marksFolder) && err == nil
				})
				defer must(openOld(t, restores).MarkInUse(t.Context(), discardLog))()
				a, inUse := plainArchive(store), map[string]reason.Code{"old": reason.InUse}

				time.Sleep(time.Hour + time.Second)
				killed.Store(true)
				time.Sleep(9 * time.Minute)
				wantPruning(t, a, KeepPolicy{Last: 1}, []string{"oldest"}, inUse)
				time.Sleep(time.Minute)
				wantPruning(t, a, KeepPolicy{Last: 1}, []string{"old"}, nil)
				wantEqual(t, "folders", must(store.Folders(t.Context(), "")), []string{"new"})
			})
		})
	}
}

func TestAMarkHoldsAgainstAPruneWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	store := series(t)
	defer must(openOld(t, store).MarkInUse(t.Context(), discardLog))()
	behind := hooked{Store: store, describe: func(o *storage.Object) { o.Modified = o.Modified.Add(-time.Hour) }}
	_, err := plainArchive(behind).deleteIDs(t.Context(), []string{"old"})
	wantError(t, err, ErrProtected, "a restore is using it")
	wantRecords(t, plainArchive(store), "old", messages(3))
}

func TestABackupInReadOnlyStorageIsUsedWithoutAMark(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	readOnly := refusing(series(t), storage.ErrDenied, func(request, _ string) bool { return request != "open" })
	must(openOld(t, readOnly).MarkInUse(t.Context(), slog.New(slog.NewTextHandler(&log, nil))))()
	wantError(t, errors.New(log.String()), nil, "level=INFO", "cannot be marked as in use")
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
	racing := hooked{Store: refusing(store, storage.ErrDenied, refuse), before: func(_ context.Context, request, _ string) error {
		if request != "open" && writes.Add(1) == step+1 {
			go func() {
				release, err := old.MarkInUse(t.Context(), discardLog)
				if err == nil {
					t.Cleanup(release)
				}
				marked <- err
			}()
			time.Sleep(time.Second)
		}
		return nil
	}}
	deleted, deleteErr := plainArchive(racing).deleteIDs(t.Context(), []string{"old"})
	if err := <-marked; err != nil {
		wantError(t, err, ErrNotFound, "has just been deleted")
		noError(t, deleteErr)
		wantEqual(t, "the backup's folder", storagetest.Keys(t, store, "old/"), nil)
		return false
	}
	wantEqual(t, "deleted", deleted, nil)
	wantEqual(t, "records", must(readSegments(t.Context(), old, old.Manifest.Queues[0].Segments)), messages(3))
	if keepsManifest || errors.Is(deleteErr, ErrProtected) {
		wantError(t, deleteErr, ErrProtected, "a restore is using it")
		wantRecords(t, plainArchive(store), "old", messages(3))
	} else {
		wantError(t, deleteErr, nil, "deleted in part", "a restore began")
	}
	return true
}

func TestAKilledDeletionDelaysARestoreByAMinuteAtMost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := series(t)
		putKey(t, store, deleteMark.newKey("old"), []byte("x"))
		start := time.Now()
		must(openOld(t, store).MarkInUse(t.Context(), discardLog))()
		wantEqual(t, "the wait", time.Since(start).Round(time.Second), time.Minute)
		must(openOld(t, store).MarkInUse(t.Context(), discardLog))()
		wantEqual(t, "the next restore's wait", time.Since(start).Round(time.Second), time.Minute)
	})
}
