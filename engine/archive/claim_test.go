package archive_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

const claimLifetime = 30 * time.Second

func claim(t *testing.T, store storage.Store, id string) (context.Context, *archive.Claim) {
	t.Helper()
	held, c, err := at.Plain(store).Claim(t.Context(), id, claimLifetime, at.DiscardLog)
	at.NoError(t, err)
	return held, c
}

func TestAClaimRefusesOthersUntilItIsReleased(t *testing.T) {
	t.Parallel()
	for _, deletes := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			store := at.Refusing(memory.New(), storage.ErrLocked, func(request, _ string) bool { return request == "delete" && !deletes })
			held, first := claim(t, store, "live")
			for _, id := range []string{"live", "live.cycle-7"} {
				time.Sleep(time.Hour)
				_, _, err := at.Plain(store).Claim(t.Context(), id, claimLifetime, at.DiscardLog)
				at.WantError(t, err, archive.ErrClaimed, "Stop that job first")
			}
			at.NoError(t, held.Err())
			first.Release(t.Context())

			start := time.Now()
			_, second := claim(t, store, "live")
			at.WantEqual(t, "the wait", time.Since(start), 0)
			second.Release(t.Context())
			at.WantEqual(t, "all is removed", len(storagetest.Keys(t, store, "")) == 0, deletes)
			at.WantEqual(t, "catalog", at.Must(catalog.List(t.Context(), at.Plain(store))), nil)
		})
	}
}

func TestOneJobTakesOverFromASilentOneWhichThenWritesNoManifest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		var cutOff atomic.Bool
		flaky := at.Refusing(store, storage.ErrThrottled, func(string, string) bool { return cutOff.Load() })
		held, silent := claim(t, flaky, "live")
		stale := at.Plain(flaky).NewDraft("live", archive.WriteOptions{Claim: silent})
		at.Must(stale.Commit(t.Context(), &manifest.Manifest{Status: manifest.Running}))
		cutOff.Store(true)

		winners := make(chan *archive.Claim, 5)
		var racing sync.WaitGroup
		for range cap(winners) {
			racing.Go(func() {
				if _, c, err := at.Plain(store).Claim(t.Context(), "live", claimLifetime, at.DiscardLog); err == nil {
					winners <- c
				}
			})
		}
		racing.Wait()
		at.WantEqual(t, "jobs that took over", len(winners), 1)
		winner := <-winners
		defer winner.Release(t.Context())
		draft := at.Plain(store).NewDraft("live", archive.WriteOptions{Claim: winner})
		written := at.Must(draft.Commit(t.Context(), &manifest.Manifest{Status: manifest.Running}))

		cutOff.Store(false)
		for _, status := range []manifest.Status{manifest.Running, manifest.Complete} {
			_, err := stale.Commit(t.Context(), &manifest.Manifest{Status: status})
			at.WantError(t, err, archive.ErrClaimed)
		}
		<-held.Done()
		at.WantError(t, context.Cause(held), archive.ErrClaimed)
		silent.Release(t.Context())
		at.WantEqual(t, "manifest", at.Must(at.Plain(store).Find(t.Context(), "live")).Checksum, written.Checksum)
		at.Must(draft.Commit(t.Context(), &manifest.Manifest{Status: manifest.Complete}))
	})
}
