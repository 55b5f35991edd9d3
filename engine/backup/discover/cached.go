package discover

import (
	"sync"
	"time"
)

// cached is an answer from the broker that many queues share. The zero value has no answer yet.
type cached[T any] struct {
	mu    sync.Mutex
	asked time.Time
	value T
}

// since returns an answer that was asked for after the given time, and calls fetch if there is none.
func (c *cached[T]) since(oldest time.Time, fetch func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked.After(oldest) {
		return c.value, nil
	}
	asked := time.Now()
	value, err := fetch()
	if err == nil {
		c.asked, c.value = asked, value
	}
	return value, err
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }
