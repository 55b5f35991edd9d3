// Package confirm counts a publisher's confirms, which can come in any order.
package confirm

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// Counter numbers messages from 1. Settle and Refuse are for the connection's reading
// goroutine; the rest may be called from any. The zero value is ready.
type Counter struct {
	sent      atomic.Int64
	confirmed wait.Count
	// With countNacks a nack does not stop the count, and nacked has the numbers of the nacked messages.
	countNacks atomic.Bool
	nacked     sync.Map

	early   map[int64]bool // Confirms that overtook an older message's.
	refused bool
}

// Next counts a message as sent, and returns its number.
func (c *Counter) Next() int64 { return c.sent.Add(1) }

// Sent returns how many messages were published.
func (c *Counter) Sent() int64 { return c.sent.Load() }

// Confirmed returns how many messages, from the first on, are known to be stored.
func (c *Counter) Confirmed() int64 { return c.confirmed.Value() }

// Failed reports whether confirms have stopped for good.
func (c *Counter) Failed() bool { return c.confirmed.Err() != nil }

// Wait returns when the first n messages are confirmed, or never will be. It does not flush.
func (c *Counter) Wait(ctx context.Context, n int64) error { return c.confirmed.Reach(ctx, n) }

// ContinueAfterNacks makes a nacked message count as confirmed. The caller must
// then ask WasNacked about each message.
func (c *Counter) ContinueAfterNacks() { c.countNacks.Store(true) }

// WasNacked takes a message's number.
func (c *Counter) WasNacked(number int64) bool {
	_, nacked := c.nacked.Load(number)
	return nacked
}

// Settle takes the broker's answer to the messages from first to last. A message keeps its first answer.
func (c *Counter) Settle(first, last int64, accepted bool) {
	if !accepted && !c.countNacks.Load() {
		c.Refuse(broker.ErrRejected)
	}
	if c.refused {
		return
	}
	confirmed := c.confirmed.Value()
	first, last = max(first, confirmed+1), min(last, c.Sent())
	for number := first; !accepted && number <= last; number++ {
		if !c.early[number] {
			c.nacked.Store(number, true)
		}
	}
	if first == confirmed+1 {
		confirmed = max(confirmed, last)
		maps.DeleteFunc(c.early, func(number int64, _ bool) bool { return number <= confirmed })
	} else {
		if c.early == nil {
			c.early = map[int64]bool{}
		}
		for number := first; number <= last; number++ {
			c.early[number] = true
		}
	}
	for c.early[confirmed+1] {
		confirmed++
		delete(c.early, confirmed)
	}
	c.confirmed.Raise(confirmed)
}

// Refuse stops the count for good, before a message that was not stored.
func (c *Counter) Refuse(reason error) {
	c.refused = true
	c.confirmed.Fail(reason)
}

// End says that no more answers will come.
func (c *Counter) End(reason error) { c.confirmed.Fail(reason) }
