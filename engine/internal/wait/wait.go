// Package wait has the waits that a context can cut short.
package wait

import (
	"context"
	"errors"
	"time"
)

// For returns nil after d, or ctx's cause if it ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// EndedBy reports whether err only says that ctx has ended.
func EndedBy(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, context.Cause(ctx)) || errors.Is(err, ctx.Err()))
}
