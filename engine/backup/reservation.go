package backup

import (
	"context"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// reservation is one read's share of the budget.
type reservation struct {
	budget *memoryBudget
	size   int64
	large  bool
}

// cover makes the reservation at least cost, and reports whether there was room.
func (r *reservation) cover(cost int64) bool {
	if cost <= r.size {
		return true
	}
	b, more := r.budget, cost-r.size
	b.mu.Lock()
	defer b.mu.Unlock()
	if more > b.available() {
		return false
	}
	b.reserved += more
	r.size = cost
	return true
}

// guard returns a channel that is closed if, before ctx ends, a node comes near
// its alarm all the same: the estimate was low, or something else took the room.
func (r *reservation) guard(ctx context.Context) <-chan struct{} {
	if !r.large {
		return nil
	}
	tight := make(chan struct{})
	go func() {
		for wait.For(ctx, memoryPoll) == nil {
			if now, err := r.budget.gauge.read(ctx); err == nil && now.free < 0 {
				close(tight)
				return
			}
		}
	}()
	return tight
}

// cancel gives back a reservation that was not used.
func (r *reservation) cancel() {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.budget.reserved -= r.size
}

// release gives back a reservation whose memory the broker has yet to free.
func (r *reservation) release() {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved -= r.size
	b.released += r.size
	if r.size > leastGain {
		b.best, b.gained = math.MinInt64, time.Now()
	}
}
