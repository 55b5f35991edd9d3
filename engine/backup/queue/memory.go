package queue

import (
	"context"
	"math"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// A read is small, and needs no fresh measurement, if it costs less than one part in this many of the headroom.
	smallShare     = 8
	sampleLifetime = 10 * time.Second
	memoryPoll     = 200 * time.Millisecond
	// The broker frees memory slowly. It has finished when it frees less than leastGain in this time.
	settleTime = 15 * time.Second
	leastGain  = 4 << 20
	// Where memory cannot be measured, a released read's cost is assumed to halve in this time.
	releaseHalfLife = 10 * time.Second
	// A node's use of memory varies by more than this, so even a full node is asked for this much.
	negligibleCost = 1 << 20
)

// memoryBudget shares the broker's headroom among the running reads.
type memoryBudget struct {
	gauge *gauge
	// deciding is held while the broker is asked. mu never is, because a running read needs it.
	deciding sync.Mutex

	mu      sync.Mutex
	sample  headroom
	sampled time.Time
	// reserved is what running reads may use; released what others used since the sample.
	reserved, released int64
	// best is the most that has been free since the last release, first seen at gained.
	best   int64
	gained time.Time
}

func newMemoryBudget(figures memoryFigures, fixed int64) *memoryBudget {
	return &memoryBudget{gauge: &gauge{figures: figures, fixed: fixed}, best: math.MinInt64}
}

func (b *memoryBudget) available() int64 {
	return max(b.sample.Free-b.released, min(negligibleCost, b.gauge.fixed)) - b.reserved
}

// refresh measures again if the sample is too old for a read of this cost.
func (b *memoryBudget) refresh(ctx context.Context, cost int64) error {
	b.mu.Lock()
	age, released := time.Since(b.sampled), b.released
	small := cost+b.reserved+released <= b.sample.Free/smallShare
	b.mu.Unlock()
	if age < memoryPoll || small && age < sampleLifetime {
		return nil
	}
	sample, err := b.gauge.read(ctx)
	if err != nil {
		return err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.sample, b.sampled = sample, time.Now()
	b.released -= released // A real sample includes that memory.
	if left := int64(float64(released) * math.Exp2(-age.Seconds()/releaseHalfLife.Seconds())); sample.Node == "" && left > leastGain {
		b.released += left
	}
	if free := b.available(); free-leastGain > b.best {
		b.best, b.gained = free, b.sampled
	}
	return nil
}

// neverFits reports whether waiting cannot help a read that does not fit now.
func (b *memoryBudget) neverFits(cost int64) bool {
	switch s := b.sample; {
	case s.provisional:
		return false
	case cost > s.Ceiling:
		return true
	case s.Node == "" && s.Free >= 0: // The fixed budget always comes back whole.
		return false
	default:
		return b.reserved == 0 && time.Since(b.gained) > settleTime
	}
}

// headroomFor returns what a read of this cost would find now, if it were the only read.
func (b *memoryBudget) headroomFor(ctx context.Context, cost int64) (room safety.Headroom, err error) {
	err = b.decide(ctx, cost, func() (bool, error) {
		room = b.sample.Headroom
		if fits := cost <= b.available(); fits {
			room.Free = b.available()
		}
		return cost <= room.Free || !b.sample.provisional, nil
	})
	return room, err
}

// reserve waits until the read fits, and refuses it when waiting cannot help.
func (b *memoryBudget) reserve(ctx context.Context, depth, cost int64, onWait func()) (room *reservation, err error) {
	onWait = sync.OnceFunc(onWait)
	err = b.decide(ctx, cost, func() (bool, error) {
		switch {
		case cost <= b.available():
			b.reserved += cost
			room = &reservation{budget: b, size: cost, large: cost > max(negligibleCost, b.sample.Free/smallShare)}
			return true, nil
		case b.neverFits(cost):
			return false, b.sample.Refusal(depth, cost).Reason()
		default:
			onWait()
			return false, nil
		}
	})
	return room, err
}

// decide calls verdict, under the lock and with fresh figures, until it is done or fails.
func (b *memoryBudget) decide(ctx context.Context, cost int64, verdict func() (done bool, err error)) error {
	_, err := wait.Until(ctx, capture.NoTimeout, memoryPoll, func() (bool, error) {
		b.deciding.Lock()
		defer b.deciding.Unlock()
		if err := b.refresh(ctx, cost); err != nil {
			return false, err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		return verdict()
	})
	return err
}

// force reserves the memory even if there is no room.
func (b *memoryBudget) force(cost int64) *reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved += cost
	return &reservation{budget: b, size: cost, large: cost > negligibleCost}
}

// reservation is one read's share of the budget.
type reservation struct {
	budget *memoryBudget
	size   int64
	large  bool
}

// growTo makes the reservation at least cost, and reports whether there was room.
func (r *reservation) growTo(cost int64) bool {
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
