// Package lease keeps processes apart with small objects in storage. A process renews
// its lease in the background, so the lease of a killed process expires by itself.
package lease

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// releaseTimeout is short enough for an interrupted job to stop promptly.
const releaseTimeout = 3 * time.Second

// renewer renews one lease in the background. Its zero value is stopped.
type renewer struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// start calls renew after each interval, until stop is called or renew returns
// ErrClaimed. That error then ends the returned context. Renewals outlast ctx,
// because an interrupted job needs its lease until it has stopped.
func (r *renewer) start(ctx context.Context, interval time.Duration, log *slog.Logger, renew func(context.Context) error) context.Context {
	held, lose := context.WithCancelCause(ctx)
	ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	r.running.Go(func() {
		defer lose(nil)
		for wait.For(ctx, interval) == nil {
			if err := renew(ctx); errors.Is(err, ErrClaimed) {
				lose(err)
				return
			} else if err != nil && ctx.Err() == nil {
				log.WarnContext(ctx, "could not renew the lease that protects this backup from other jobs. The job continues, and will try again", "cause", err)
			}
		}
	})
	return held
}

// stop returns once no renewal is under way.
func (r *renewer) stop() {
	if r.cancel != nil {
		r.cancel()
	}
	r.running.Wait()
}

// withdraw deletes a lease or, where storage forbids that, empties it. If both fail, the lease expires.
func withdraw(ctx context.Context, store storage.Store, key string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if store.Delete(ctx, key) != nil {
		_ = storage.PutBytes(ctx, store, key, nil)
	}
}
