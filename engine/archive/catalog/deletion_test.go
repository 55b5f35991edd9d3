package catalog

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// series returns a store with the backups "oldest", "old" and "new".
func series(t *testing.T) storage.Store {
	t.Helper()
	store := memory.New()
	for i, id := range []string{"oldest", "old", "new"} {
		options := archive.WriteOptions{Compression: config.NoCompression, MaxBytes: 1}
		at.WriteBackup(t, at.Plain(store), id, options, at.Messages(3), func(m *manifest.Manifest) { m.CreatedAt = int64(i + 1) })
	}
	return store
}

// deleteIDs returns the ids that were removed.
func deleteIDs(ctx context.Context, a *archive.Archive, ids []string) ([]string, error) {
	result, err := Delete(ctx, a, ids, true)
	if result == nil {
		return nil, err
	}
	return result.Deleted, err
}

func TestProtectedBackupsStayEvenWhenListed(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := at.Plain(store)
	at.CommitEmpty(t, a, "following", manifest.Manifest{Status: manifest.Running})
	at.WriteQueue(t, a.NewDraft("writing", archive.WriteOptions{}), "q", at.Messages(1))
	at.PutKey(t, store, "future/manifest.json", []byte(`{"format_version": 3}`))
	before := storagetest.Keys(t, store, "")

	for id, phrase := range map[string]string{"new": "newest complete", "following": "running", "writing": "a day after", "future": "cannot be read"} {
		_, err := deleteIDs(t.Context(), a, []string{"old", id})
		at.WantError(t, err, ErrProtected, id, phrase)
	}
	for _, id := range []string{"", ".ledger", "new/queues", config.Latest} {
		_, err := deleteIDs(t.Context(), a, []string{id})
		at.WantError(t, err, nil, "backup_id")
	}
	at.WantEqual(t, "keys", storagetest.Keys(t, store, ""), before)
}

func TestDeleteTakesABackupsOwnFilesOnly(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := at.Plain(at.Hooked{Store: store, Describe: func(o *storage.Object) { o.Modified = o.Modified.Add(-25 * time.Hour) }})
	old := openOld(t, store)
	at.Must(old.SaveRollback(t.Context(), store, old.RollbackFolder(), []byte("{}")))
	at.WriteQueue(t, a.NewDraft("abandoned", archive.WriteOptions{}), "q", at.Messages(1))
	at.PutKey(t, store, "broken/manifest.json", nil)
	at.PutKey(t, store, "old/notes.txt", nil)
	at.PutKey(t, store, "state/offsets.db", nil)

	ids := []string{"old", "old", "abandoned", "broken", "state", "never-existed"}
	at.WantEqual(t, "deleted", len(at.Must(deleteIDs(t.Context(), a, ids))), 3)
	at.WantEqual(t, "deleted again", at.Must(deleteIDs(t.Context(), a, ids)), nil)
	at.WantEqual(t, "catalog", statuses(t, a), map[string]manifest.Status{"oldest": manifest.Complete, "new": manifest.Complete})
	at.WantEqual(t, "others' files", append(storagetest.Keys(t, store, "old/"), storagetest.Keys(t, store, "state/")...), []string{"old/notes.txt", "state/offsets.db"})
}

func TestAPruneKilledAtEachStepLeavesListedBackupsWholeAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	killed, ids := errors.New("killed"), []string{"oldest", "old"}
	for steps := int64(0); ; steps++ {
		store := series(t)
		var writes atomic.Int64
		_, err := deleteIDs(t.Context(), at.Plain(at.Hooked{Store: store, Before: func(_ context.Context, request, _ string) error {
			if request != "open" && writes.Add(1) > steps {
				return killed
			}
			return nil
		}}), ids)

		a := at.Plain(store)
		for id, status := range statuses(t, a) {
			if status != manifest.Unfinished {
				at.WantRecords(t, a, id, at.Messages(3))
				at.WantEqual(t, "valid", at.Must(at.Must(Open(t.Context(), a, archive.Ref{ID: id})).Validate(t.Context(), true)).Valid, true)
			}
		}
		at.Must(deleteIDs(t.Context(), a, ids))
		at.WantEqual(t, "folders", at.Must(store.Folders(t.Context(), "")), []string{"new"})
		if err == nil {
			at.WantEqual(t, "steps", steps, 18)
			return
		}
		at.WantError(t, err, killed)
	}
}

func TestANewJobUnderADeletedIDIsProtected(t *testing.T) {
	t.Parallel()
	store := memory.New()
	at.PutKey(t, store, "b/"+manifest.DeletionMarker, nil)
	a := at.Plain(at.Hooked{Store: store, Describe: func(o *storage.Object) {
		if strings.HasSuffix(o.Key, manifest.DeletionMarker) {
			o.Modified = o.Modified.Add(-time.Minute)
		}
	}})
	at.WriteQueue(t, a.NewDraft("b", archive.WriteOptions{}), "q", at.Messages(1))
	_, err := deleteIDs(t.Context(), a, []string{"b"})
	at.WantError(t, err, ErrProtected)
}

func TestALockedBackupIsExplainedAndLeftWhole(t *testing.T) {
	t.Parallel()
	store := series(t)
	before := storagetest.Keys(t, store, "old/")
	held := at.Hooked{Store: store, Describe: func(o *storage.Object) {
		if o.Key == before[len(before)-1] {
			o.Lock = "under a legal hold"
		}
	}}
	deleted, err := deleteIDs(t.Context(), at.Plain(held), []string{"old", "oldest"})
	at.WantError(t, err, storage.ErrLocked, `"old" was left whole`, "segment-0003", "under a legal hold")
	at.WantEqual(t, "deleted", deleted, []string{"oldest"})
	at.WantEqual(t, "keys", storagetest.Keys(t, store, "old/"), before)

	// Some locks show only when a deletion is tried.
	_, err = deleteIDs(t.Context(), at.Plain(at.Hooked{Store: store, Before: func(_ context.Context, request, _ string) error {
		if request == "delete" {
			return storage.ErrLocked
		}
		return nil
	}}), []string{"old"})
	at.WantError(t, err, storage.ErrLocked, "was not deleted")
	at.WantRecords(t, at.Plain(store), "old", at.Messages(3))
}

func TestDestroyTakesExactlyThePinnedBackup(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := at.Plain(store)
	newest, running := at.Must(Open(t.Context(), a, archive.Ref{ID: "new"})), at.CommitEmpty(t, a, "following", manifest.Manifest{Status: manifest.Running})
	at.WantError(t, errorOf(Destroy(t.Context(), a, "old", newest.Checksum)), archive.ErrChecksum)
	at.WantError(t, errorOf(Destroy(t.Context(), a, "new", "")), nil, "checksum")
	at.WantError(t, errorOf(Destroy(t.Context(), a, "following", running.Checksum)), ErrProtected)

	at.Must(Destroy(t.Context(), a, "new", newest.Checksum))
	at.WantEqual(t, "keys", storagetest.Keys(t, store, "new/"), nil)
	at.Must(Destroy(t.Context(), a, "new", newest.Checksum))

	at.WriteQueue(t, a.NewDraft("new", archive.WriteOptions{}), "q", at.Messages(1))
	at.Must(Destroy(t.Context(), a, "new", newest.Checksum))
	at.WantEqual(t, "another job's files", len(storagetest.Keys(t, store, "new/")), 1)
}

func TestOlderBackupsStayWhileTheNewestLacksAFile(t *testing.T) {
	t.Parallel()
	store := series(t)
	a := at.Plain(store)
	for i, id := range []string{"other-old", "other-new"} {
		at.CommitEmpty(t, a, id, manifest.Manifest{SourceCluster: "other", CreatedAt: int64(i + 1)})
	}
	at.NoError(t, store.Delete(t.Context(), "new/queues/%2f/orders/segment-0002"))

	deleted, err := deleteIDs(t.Context(), a, []string{"oldest", "old", "other-old"})
	at.WantError(t, err, ErrProtected, `"new"`, "segment-0002", "is missing", "Take a new backup")
	at.WantEqual(t, "deleted", deleted, []string{"other-old"})
	at.WantRecords(t, a, "old", at.Messages(3))

	at.WriteBackup(t, a, "newer", archive.WriteOptions{}, at.Messages(1))
	at.WantEqual(t, "deleted after a new backup", at.Must(deleteIDs(t.Context(), a, []string{"oldest", "new"})), []string{"new", "oldest"})
}

func errorOf(_ Space, err error) error { return err }
