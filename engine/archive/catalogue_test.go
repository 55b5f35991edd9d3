package archive

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func statuses(tb testing.TB, a *Archive) map[string]Status {
	tb.Helper()
	found := map[string]Status{}
	for _, entry := range must(a.List(tb.Context())) {
		found[entry.ID] = entry.Status
	}
	return found
}

func TestTheCatalogueHasBackupsAndNothingElse(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := plainArchive(store)
	commitEmpty(t, a, "done", Manifest{})
	commitEmpty(t, a, "following", Manifest{Status: Running})
	writeQueue(t, a.NewDraft("killed", WriteOptions{}), "q", messages(1))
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
		putKey(t, store, key, []byte(data))
	}
	wantEqual(t, "catalogue", statuses(t, a),
		map[string]Status{"done": Complete, "following": Running, "killed": Unfinished, "broken": Unreadable, "future": Unreadable})

	for id, want := range map[string]error{"killed": ErrUnfinished, "state": ErrNotFound, "broken": ErrDamaged, "future": ErrFormat} {
		_, err := a.Open(t.Context(), Ref{ID: id})
		wantError(t, err, want, id)
	}
	_, err := a.Open(t.Context(), Ref{ID: "folowing"})
	wantError(t, err, ErrNotFound, `"following"`)
	_, err = a.Find(t.Context(), "killed")
	wantError(t, err, ErrNotFound)
	wantEqual(t, "found", must(a.Find(t.Context(), "done")).ID, "done")
	_, err = a.Open(t.Context(), Ref{ID: "../done"})
	wantError(t, err, nil, "backup_id")
}

func TestLatestIsTheNewestFinishedBackupWithTheLabels(t *testing.T) {
	t.Parallel()
	a, prod := plainArchive(memory.New()), map[string]string{"env": "prod"}
	_, err := a.Open(t.Context(), Ref{ID: config.Latest})
	wantError(t, err, ErrNotFound, "no finished backup")

	commitEmpty(t, a, "z-complete", Manifest{CreatedAt: 1, Labels: prod})
	commitEmpty(t, a, "partial", Manifest{CreatedAt: 2, Status: Partial, Labels: map[string]string{"env": "prod", "team": "a"}})
	commitEmpty(t, a, "unlabelled", Manifest{CreatedAt: 3})
	commitEmpty(t, a, "running", Manifest{CreatedAt: 4, Status: Running, Labels: prod})
	writeQueue(t, a.NewDraft("killed", WriteOptions{}), "q", messages(1))

	wantEqual(t, "latest", must(a.Open(t.Context(), Ref{ID: config.Latest})).ID, "unlabelled")
	wantEqual(t, "latest in prod", must(a.Open(t.Context(), Ref{ID: config.Latest, Labels: prod})).ID, "partial")
	_, err = a.Open(t.Context(), Ref{ID: config.Latest, Labels: map[string]string{"env": ""}})
	wantError(t, err, ErrNotFound, "env=")
}

func TestLatestNeverStepsOverWhatItCannotRead(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := plainArchive(store)
	commitEmpty(t, a, "older", Manifest{CreatedAt: 1})
	putKey(t, store, "broken/manifest.json", nil)
	_, err := a.Open(t.Context(), Ref{ID: config.Latest})
	wantError(t, err, ErrDamaged, `"broken" may be the latest`)

	commitEmpty(t, a, "newer", Manifest{CreatedAt: time.Now().Add(time.Minute).UnixMilli()})
	wantEqual(t, "latest", must(a.Open(t.Context(), Ref{ID: config.Latest})).ID, "newer")

	_, err = plainArchive(hooked{Store: store, before: func(_ context.Context, _, key string) error {
		if key == "newer/manifest.json" {
			return storage.ErrDenied
		}
		return nil
	}}).Open(t.Context(), Ref{ID: config.Latest})
	wantError(t, err, storage.ErrDenied)
}

func TestListFetchesManifestsConcurrently(t *testing.T) {
	t.Parallel()
	store := memory.New()
	for i := range 1000 {
		commitEmpty(t, plainArchive(store), fmt.Sprint("b", i), Manifest{CreatedAt: int64(i + 1)})
	}
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		rounds := map[time.Time]bool{}
		entries := must(plainArchive(hooked{Store: store, before: func(context.Context, string, string) error {
			time.Sleep(50 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			rounds[time.Now()] = true
			return nil
		}}).List(t.Context()))
		wantEqual(t, "entries, newest, round trips", []any{len(entries), entries[0].ID, len(rounds)}, []any{1000, "b999", 1000/requestsAtOnce + 1})
	})
}
