package archive

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// series returns a store with the backups "oldest", "old" and "new".
func series(t *testing.T) *memory.Store {
	t.Helper()
	store := memory.New()
	for i, id := range []string{"oldest", "old", "new"} {
		options := WriteOptions{Compression: config.NoCompression, MaxBytes: 1}
		writeBackup(t, plainArchive(store), id, options, messages(3), func(m *Manifest) { m.CreatedAt = int64(i + 1) })
	}
	return store
}

// deleteIDs returns the ids that were removed.
func (a *Archive) deleteIDs(ctx context.Context, ids []string) ([]string, error) {
	result, err := a.Delete(ctx, ids, true)
	if result == nil {
		return nil, err
	}
	return result.Deleted, err
}

func TestProtectedBackupsStayEvenWhenListed(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := plainArchive(store)
	commitEmpty(t, a, "following", Manifest{Status: Running})
	writeQueue(t, a.NewDraft("writing", WriteOptions{}), "q", messages(1))
	putKey(t, store, "future/manifest.json", []byte(`{"format_version": 2}`))
	before := storagetest.Keys(t, store, "")

	for id, phrase := range map[string]string{"new": "newest complete", "following": "running", "writing": "a day after", "future": "cannot be read"} {
		_, err := a.deleteIDs(t.Context(), []string{"old", id})
		wantError(t, err, ErrProtected, id, phrase)
	}
	for _, id := range []string{"", ".ledger", "new/queues", config.Latest} {
		_, err := a.deleteIDs(t.Context(), []string{id})
		wantError(t, err, nil, "backup_id")
	}
	wantEqual(t, "keys", storagetest.Keys(t, store, ""), before)
}

func TestDeleteTakesABackupsOwnFilesOnly(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := plainArchive(hooked{Store: store, describe: func(o *storage.Object) { o.Modified = o.Modified.Add(-25 * time.Hour) }})
	must(must(a.Open(t.Context(), Ref{ID: "old"})).PutRollback(t.Context(), []byte("{}"), ""))
	writeQueue(t, a.NewDraft("abandoned", WriteOptions{}), "q", messages(1))
	putKey(t, store, "broken/manifest.json", nil)
	putKey(t, store, "old/notes.txt", nil)
	putKey(t, store, "state/offsets.db", nil)

	ids := []string{"old", "old", "abandoned", "broken", "state", "never-existed"}
	wantEqual(t, "deleted", len(must(a.deleteIDs(t.Context(), ids))), 3)
	wantEqual(t, "deleted again", must(a.deleteIDs(t.Context(), ids)), nil)
	wantEqual(t, "catalogue", statuses(t, a), map[string]Status{"oldest": Complete, "new": Complete})
	wantEqual(t, "others' files", append(storagetest.Keys(t, store, "old/"), storagetest.Keys(t, store, "state/")...), []string{"old/notes.txt", "state/offsets.db"})
}

func TestAPruneKilledAtEachStepLeavesListedBackupsWholeAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	killed, ids := errors.New("killed"), []string{"oldest", "old"}
	for steps := int64(0); ; steps++ {
		store := series(t)
		var writes atomic.Int64
		_, err := plainArchive(hooked{Store: store, before: func(_ context.Context, request, _ string) error {
			if request != "open" && writes.Add(1) > steps {
				return killed
			}
			return nil
		}}).deleteIDs(t.Context(), ids)

		a := plainArchive(store)
		for id, status := range statuses(t, a) {
			if status != Unfinished {
				wantRecords(t, a, id, messages(3))
				wantEqual(t, "valid", must(must(a.Open(t.Context(), Ref{ID: id})).Validate(t.Context(), true)).Valid, true)
			}
		}
		must(a.deleteIDs(t.Context(), ids))
		wantEqual(t, "folders", must(store.Folders(t.Context(), "")), []string{"new"})
		if err == nil {
			wantEqual(t, "steps", steps, 18)
			return
		}
		wantError(t, err, killed)
	}
}

func TestANewJobUnderADeletedIDIsProtected(t *testing.T) {
	t.Parallel()
	store := memory.New()
	putKey(t, store, "b/"+deletionMarker, nil)
	a := plainArchive(hooked{Store: store, describe: func(o *storage.Object) {
		if strings.HasSuffix(o.Key, deletionMarker) {
			o.Modified = o.Modified.Add(-time.Minute)
		}
	}})
	writeQueue(t, a.NewDraft("b", WriteOptions{}), "q", messages(1))
	_, err := a.deleteIDs(t.Context(), []string{"b"})
	wantError(t, err, ErrProtected)
}

func TestALockedBackupIsExplainedAndLeftWhole(t *testing.T) {
	t.Parallel()
	store := series(t)
	before := storagetest.Keys(t, store, "old/")
	held := hooked{Store: store, describe: func(o *storage.Object) {
		if o.Key == before[len(before)-1] {
			o.Lock = "under a legal hold"
		}
	}}
	deleted, err := plainArchive(held).deleteIDs(t.Context(), []string{"old", "oldest"})
	wantError(t, err, storage.ErrLocked, `"old" was left whole`, "segment-0003", "under a legal hold")
	wantEqual(t, "deleted", deleted, []string{"oldest"})
	wantEqual(t, "keys", storagetest.Keys(t, store, "old/"), before)

	// Some locks show only when a deletion is tried.
	_, err = plainArchive(hooked{Store: store, before: func(_ context.Context, request, _ string) error {
		if request == "delete" {
			return storage.ErrLocked
		}
		return nil
	}}).deleteIDs(t.Context(), []string{"old"})
	wantError(t, err, storage.ErrLocked, "was not deleted")
	wantRecords(t, plainArchive(store), "old", messages(3))
}

func TestDestroyTakesExactlyThePinnedBackup(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := plainArchive(store)
	newest, running := must(a.Open(t.Context(), Ref{ID: "new"})), commitEmpty(t, a, "following", Manifest{Status: Running})
	wantError(t, a.Destroy(t.Context(), "old", newest.Checksum), ErrChecksum)
	wantError(t, a.Destroy(t.Context(), "new", ""), nil, "checksum")
	wantError(t, a.Destroy(t.Context(), "following", running.Checksum), ErrProtected)

	noError(t, a.Destroy(t.Context(), "new", newest.Checksum))
	wantEqual(t, "keys", storagetest.Keys(t, store, "new/"), nil)
	noError(t, a.Destroy(t.Context(), "new", newest.Checksum))

	writeQueue(t, a.NewDraft("new", WriteOptions{}), "q", messages(1))
	noError(t, a.Destroy(t.Context(), "new", newest.Checksum))
	wantEqual(t, "another job's files", len(storagetest.Keys(t, store, "new/")), 1)
}

func TestOlderBackupsStayWhileTheNewestLacksAFile(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := plainArchive(store)
	for i, id := range []string{"other-old", "other-new"} {
		commitEmpty(t, a, id, Manifest{SourceCluster: "other", CreatedAt: int64(i + 1)})
	}
	noError(t, store.Delete(t.Context(), "new/queues/%2f/orders/segment-0002"))

	deleted, err := a.deleteIDs(t.Context(), []string{"oldest", "old", "other-old"})
	wantError(t, err, ErrProtected, `"new"`, "segment-0002", "is missing", "take a new backup")
	wantEqual(t, "deleted", deleted, []string{"other-old"})
	wantRecords(t, a, "old", messages(3))

	writeBackup(t, a, "newer", WriteOptions{}, messages(1))
	wantEqual(t, "deleted after a new backup", must(a.deleteIDs(t.Context(), []string{"oldest", "new"})), []string{"new", "oldest"})
}
