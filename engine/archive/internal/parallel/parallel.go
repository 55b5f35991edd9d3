// Package parallel runs a bounded number of calls at once.
package parallel

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
)

// Requests is how many small requests to send at once, to hide the latency of storage.
const Requests = 32

// Each calls do for each item, at most limit at once, until one fails.
func Each[T any](ctx context.Context, limit int, items []T, do func(context.Context, int, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, i, item) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
