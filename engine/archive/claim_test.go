package archive

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

const testLapse = 30 * time.Second

func claim(t *testing.T, store storage.Store, id string) (context.Context, *Claim) {
	t.Helper()
	held, c, err := plainArchive(store).Claim(t.Context(), id, testLapse, discardLog)
	noError(t, err)
	return held, c
}

func TestAClaimRefusesOthersUntilItIsReleased(t *testing.T) {
	t.Parallel()
	for _, deletes := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			store := refusing(memory.New(), storage.ErrLocked, func(request, _ string) bool { return request == "delete" && !deletes })
			held, first := claim(t, store, "live")
			for _, id := range []string{"live", "live.cycle-7"} {
				time.Sleep(time.Hour)
				_, _, err := plainArchive(store).Claim(t.Context(), id, testLapse, discardLog)
				wantError(t, err, ErrClaimed, "Stop that job first")
			}
			noError(t, held.Err())
			first.Release(t.Context())

			start := time.Now()
			_, second := claim(t, store, "live")
			wantEqual(t, "the wait", time.Since(start), 0)
			second.Release(t.Context())
			wantEqual(t, "all is removed", len(storagetest.Keys(t, store, "")) == 0, deletes)
			wantEqual(t, "catalogue", statuses(t, plainArchive(store)), nil)
		})
	}
}

func TestOneJobTakesOverFromASilentOneWhichThenWritesNoManifest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		var cutOff atomic.Bool
		flaky := refusing(store, storage.ErrThrottled, func(string, string) bool { return cutOff.Load() })
		held, silent := claim(t, flaky, "live")
		stale := plainArchive(flaky).NewDraft("live", WriteOptions{Claim: silent})
		must(stale.Commit(t.Context(), &Manifest{Status: Running}))
		cutOff.Store(true)

		winners := make(chan *Claim, 5)
		var racing sync.WaitGroup
		for range cap(winners) {
			racing.Go(func() {
				if _, c, err := plainArchive(store).Claim(t.Context(), "live", testLapse, discardLog); err == nil {
					winners <- c
				}
			})
		}
		racing.Wait()
		wantEqual(t, "jobs that took over", len(winners), 1)
		winner := <-winners
		defer winner.Release(t.Context())
		draft := plainArchive(store).NewDraft("live", WriteOptions{Claim: winner})
		written := must(draft.Commit(t.Context(), &Manifest{Status: Running}))

		cutOff.Store(false)
		for _, status := range []Status{Running, Complete} {
			_, err := stale.Commit(t.Context(), &Manifest{Status: status})
			wantError(t, err, ErrClaimed)
		}
		<-held.Done()
		wantError(t, context.Cause(held), ErrClaimed)
		silent.Release(t.Context())
		wantEqual(t, "manifest", must(plainArchive(store).Find(t.Context(), "live")).Checksum, written.Checksum)
		must(draft.Commit(t.Context(), &Manifest{Status: Complete}))
	})
}
