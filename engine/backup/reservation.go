package backup

import (
	"math"
	"time"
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
