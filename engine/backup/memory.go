package backup

import (
	"context"
	"math"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// A read is small, and needs no fresh measurement, below this part of the headroom.
	smallShare     = 8
	sampleLifetime = 10 * time.Second
	memoryPoll     = 200 * time.Millisecond
	// The broker frees memory slowly. It has finished when this long brings no gain.
	settleTime = 15 * time.Second
	leastGain  = 4 << 20
	// Where memory cannot be measured, a released read's cost is taken to halve in this time.
	releaseHalfLife = 10 * time.Second
	// This much is lost in a node's own ups and downs, so even a full one is asked for it.
	negligibleCost = 1 << 20
)

// memoryBudget shares the broker's headroom among the reads under way.
type memoryBudget struct {
	gauge *gauge
	// deciding is held while the broker is asked. mu never is: a read under way needs it.
	deciding sync.Mutex

	mu      sync.Mutex
	sample  headroom
	sampled time.Time
	// reserved is what reads under way may use; released what others used since the sample.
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
	b.released -= released // A real sample includes it.
	if left := int64(float64(released) * math.Exp2(-age.Seconds()/releaseHalfLife.Seconds())); sample.Node == "" && left > leastGain {
		b.released += left
	}
	if free := b.available(); free-leastGain > b.best {
		b.best, b.gained = free, b.sampled
	}
	return nil
}

// hopeless reports whether a read that does not fit would wait in vain.
func (b *memoryBudget) hopeless(cost int64) bool {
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

// headroomFor returns what a read of this cost would find now, were it the only one.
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
		case b.hopeless(cost):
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
	once := func() (bool, error) {
		b.deciding.Lock()
		defer b.deciding.Unlock()
		if err := b.refresh(ctx, cost); err != nil {
			return false, err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		return verdict()
	}
	for {
		if done, err := once(); done || err != nil {
			return err
		}
		if err := wait.For(ctx, memoryPoll); err != nil {
			return err
		}
	}
}

// force reserves whatever the headroom.
func (b *memoryBudget) force(cost int64) *reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved += cost
	return &reservation{budget: b, size: cost, large: cost > negligibleCost}
}
