package wait

import (
	"context"
	"sync"
)

// Count is a number that only rises, until something stops it. It is safe for
// concurrent use, and its zero value is ready.
type Count struct {
	mu      sync.Mutex
	value   int64
	failure error
	// changed is nil while nobody waits.
	changed chan struct{}
}

// Raise makes the count at least value.
func (c *Count) Raise(value int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value = max(c.value, value)
	c.announce()
}

// Fail says why the count will rise no further. The first reason stands.
func (c *Count) Fail(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure == nil {
		c.failure = reason
		c.announce()
	}
}

// Value returns the count.
func (c *Count) Value() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value
}

// Err returns the reason given to Fail, if any was.
func (c *Count) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

// Reach returns nil once the count is at least n, even if it has failed since.
func (c *Count) Reach(ctx context.Context, n int64) error {
	for {
		changed, err := c.check(n)
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// check returns a channel to wait on, or else the outcome.
func (c *Count) check(n int64) (<-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.value >= n:
		return nil, nil
	case c.failure != nil:
		return nil, c.failure
	case c.changed == nil:
		c.changed = make(chan struct{})
	}
	return c.changed, nil
}

func (c *Count) announce() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
