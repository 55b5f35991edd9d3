package catalog

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func statuses(tb testing.TB, a *archive.Archive) map[string]manifest.Status {
	tb.Helper()
	found := map[string]manifest.Status{}
	for _, entry := range at.Must(List(tb.Context(), a)) {
		found[entry.ID] = entry.Status
	}
	return found
}

func TestTheCatalogHasBackupsAndNothingElse(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := at.Plain(store)
	at.CommitEmpty(t, a, "done", manifest.Manifest{})
	at.CommitEmpty(t, a, "following", manifest.Manifest{Status: manifest.Running})
	at.WriteQueue(t, a.NewDraft("killed", archive.WriteOptions{}), "q", at.Messages(1))
	for key, data := range map[string]string{
		"broken/manifest.json":                              `{"format_ver`,
		"future/manifest.json":                              `{"format_version": 9}`,
		".ledger/queues/%2f/q/segment-0001":                 "",
		"state/offsets.db.1234.json":                        "",
		"nested/queues/manifest.json":                       "",
		"nested/queues/queues/%2f/q/segment-0001.zst":       "",
		"nested/definitions/definitions/definitions.json.x": "",
		"loose-file": "",
	} {
		at.PutKey(t, store, key, []byte(data))
	}
	at.WantEqual(t, "catalog", statuses(t, a),
		map[string]manifest.Status{"done": manifest.Complete, "following": manifest.Running, "killed": manifest.Unfinished, "broken": manifest.Unreadable, "future": manifest.Unreadable})

	for id, want := range map[string]error{"killed": archive.ErrUnfinished, "state": archive.ErrNotFound, "broken": archive.ErrDamaged, "future": manifest.ErrFormat} {
		_, err := Open(t.Context(), a, archive.Ref{ID: id})
		at.WantError(t, err, want, id)
	}
	_, err := Open(t.Context(), a, archive.Ref{ID: "folowing"})
	at.WantError(t, err, archive.ErrNotFound, `"following"`)
	_, err = a.Find(t.Context(), "killed")
	at.WantError(t, err, archive.ErrNotFound)
	at.WantEqual(t, "found", at.Must(a.Find(t.Context(), "done")).ID, "done")
	_, err = Open(t.Context(), a, archive.Ref{ID: "../done"})
	at.WantError(t, err, nil, "backup_id")
}

func TestLatestIsTheNewestFinishedBackupWithTheLabels(t *testing.T) {
	t.Parallel()
	a, prod := at.Plain(memory.New()), map[string]string{"env": "prod"}
	_, err := Open(t.Context(), a, archive.Ref{ID: config.Latest})
	at.WantError(t, err, archive.ErrNotFound, "no finished backup")

	at.CommitEmpty(t, a, "z-complete", manifest.Manifest{CreatedAt: 1, Labels: prod})
	at.CommitEmpty(t, a, "partial", manifest.Manifest{CreatedAt: 2, Status: manifest.Partial, Labels: map[string]string{"env": "prod", "team": "a"}})
	at.CommitEmpty(t, a, "unlabelled", manifest.Manifest{CreatedAt: 3})
	at.CommitEmpty(t, a, "running", manifest.Manifest{CreatedAt: 4, Status: manifest.Running, Labels: prod})
	at.WriteQueue(t, a.NewDraft("killed", archive.WriteOptions{}), "q", at.Messages(1))

	at.WantEqual(t, "latest", at.Must(Open(t.Context(), a, archive.Ref{ID: config.Latest})).ID, "unlabelled")
	at.WantEqual(t, "latest in prod", at.Must(Open(t.Context(), a, archive.Ref{ID: config.Latest, Labels: prod})).ID, "partial")
	_, err = Open(t.Context(), a, archive.Ref{ID: config.Latest, Labels: map[string]string{"env": ""}})
	at.WantError(t, err, archive.ErrNotFound, "env=")
}

func TestLatestNeverSkipsWhatItCannotRead(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := at.Plain(store)
	at.CommitEmpty(t, a, "older", manifest.Manifest{CreatedAt: 1})
	at.PutKey(t, store, "broken/manifest.json", nil)
	_, err := Open(t.Context(), a, archive.Ref{ID: config.Latest})
	at.WantError(t, err, archive.ErrDamaged, `"broken" may be the latest`)

	at.CommitEmpty(t, a, "newer", manifest.Manifest{CreatedAt: time.Now().Add(time.Minute).UnixMilli()})
	at.WantEqual(t, "latest", at.Must(Open(t.Context(), a, archive.Ref{ID: config.Latest})).ID, "newer")

	_, err = Open(t.Context(), at.Plain(at.Hooked{Store: store, Before: func(_ context.Context, _, key string) error {
		if key == "newer/manifest.json" {
			return storage.ErrDenied
		}
		return nil
	}}), archive.Ref{ID: config.Latest})
	at.WantError(t, err, storage.ErrDenied)
}

func TestListFetchesManifestsConcurrently(t *testing.T) {
	t.Parallel()
	store := memory.New()
	for i := range 1000 {
		at.CommitEmpty(t, at.Plain(store), fmt.Sprint("b", i), manifest.Manifest{CreatedAt: int64(i + 1)})
	}
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		rounds := map[time.Time]bool{}
		entries := at.Must(List(t.Context(), at.Plain(at.Hooked{Store: store, Before: func(context.Context, string, string) error {
			time.Sleep(50 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			rounds[time.Now()] = true
			return nil
		}})))
		at.WantEqual(t, "entries, newest, round trips", []any{len(entries), entries[0].ID, len(rounds)}, []any{1000, "b999", 1000/parallel.Requests + 1})
	})
}
