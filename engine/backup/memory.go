package backup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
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
)

// memoryBudget shares the broker's headroom among the reads under way.
type memoryBudget struct {
	measure func(context.Context) ([]management.NodeMemory, error)
	// fixed stands in for the headroom where that cannot be measured.
	fixed int64

	mu      sync.Mutex
	sample  headroom
	sampled time.Time
	// reserved is what reads under way may use; released what others used since the sample.
	reserved, released int64
	// best is the most that has been free since the last release, first seen at gained.
	best   int64
	gained time.Time
}

// headroom is the fullest node's.
type headroom struct {
	free int64
	// ceiling is what no amount of waiting can pass.
	ceiling int64
	// node is "" if the budget is the fixed one.
	node string
}

func newMemoryBudget(measure func(context.Context) ([]management.NodeMemory, error), fixed int64) *memoryBudget {
	return &memoryBudget{measure: measure, fixed: fixed, best: math.MinInt64}
}

func (b *memoryBudget) available() int64 { return b.sample.free - b.reserved - b.released }

// refresh measures again if the sample is too old for a read of this cost.
func (b *memoryBudget) refresh(ctx context.Context, cost int64) error {
	age := time.Since(b.sampled)
	small := cost+b.reserved+b.released <= b.sample.free/smallShare
	if age < memoryPoll || small && age < sampleLifetime {
		return nil
	}
	nodes, err := b.measure(ctx)
	switch {
	case err == nil && len(nodes) > 0:
		node := management.Fullest(nodes)
		b.sample, b.released = headroom{free: node.Headroom(), ceiling: node.Usable(), node: node.Node}, 0
	case ctx.Err() != nil, errors.Is(err, management.ErrUnreachable):
		return err
	default:
		b.sample = headroom{free: b.fixed, ceiling: b.fixed}
		if errors.Is(err, management.ErrNoMemoryFigures) {
			b.sample.ceiling = math.MaxInt64 // A node that has just started has none yet.
		}
		b.released = int64(float64(b.released) * math.Exp2(-age.Seconds()/releaseHalfLife.Seconds()))
	}
	b.sampled = time.Now()
	if free := b.available(); free-leastGain > b.best {
		b.best, b.gained = free, b.sampled
	}
	return nil
}

// check refuses a read that would not fit now, were it the only one.
func (b *memoryBudget) check(ctx context.Context, depth, cost int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(ctx, 0); err != nil || cost <= b.sample.free {
		return err
	}
	return b.refusal(depth, cost)
}

// reserve waits until the read fits, and refuses it when waiting cannot help.
func (b *memoryBudget) reserve(ctx context.Context, depth, cost int64, onWait func()) (*reservation, error) {
	for onWait = sync.OnceFunc(onWait); ; onWait() {
		if r, err := b.tryReserve(ctx, depth, cost); r != nil || err != nil {
			return r, err
		}
		if err := pause(ctx, memoryPoll); err != nil {
			return nil, err
		}
	}
}

func (b *memoryBudget) tryReserve(ctx context.Context, depth, cost int64) (*reservation, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(ctx, cost); err != nil {
		return nil, err
	}
	switch {
	case cost <= b.available():
		b.reserved += cost
		large := b.sample.node != "" && cost > b.sample.free/smallShare
		return &reservation{budget: b, size: cost, large: large}, nil
	case cost > b.sample.ceiling, b.reserved == 0 && time.Since(b.gained) > settleTime:
		return nil, b.refusal(depth, cost)
	default:
		return nil, nil //nolint:nilnil // Not yet.
	}
}

// force reserves whatever the headroom.
func (b *memoryBudget) force(cost int64) *reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved += cost
	return &reservation{budget: b, size: cost, forced: true}
}

func (b *memoryBudget) refusal(depth, cost int64) error {
	need := fmt.Sprintf("holding its %d messages would take about %s of the broker's memory", depth, size(cost))
	if b.sample.node == "" {
		return refusal(fmt.Sprintf("%s, and with the headroom unknown reads are limited to %s; give the management user the monitoring tag "+
			"and turn management metrics on, raise backup.max_held_bytes, %s", need, size(b.fixed), orForce))
	}
	return refusal(fmt.Sprintf("%s, and node %s has %s to spare below its alarm; raise vm_memory_high_watermark or let the queue drain, %s",
		need, b.sample.node, size(b.sample.free), orForce))
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

// reservation is one read's share of the budget.
type reservation struct {
	budget        *memoryBudget
	size          int64
	large, forced bool
}

// cover makes the reservation at least cost, and reports whether there was room.
func (r *reservation) cover(cost int64) bool {
	if cost <= r.size || r.forced {
		return true
	}
	const step = 1 << 20
	b, more := r.budget, cost-r.size+step
	b.mu.Lock()
	defer b.mu.Unlock()
	if more > b.available() {
		return false
	}
	b.reserved += more
	r.size += more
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
		for pause(ctx, memoryPoll) == nil {
			if nodes, err := r.budget.measure(ctx); err == nil && len(nodes) > 0 && management.Fullest(nodes).Headroom() < 0 {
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
	b.best, b.gained = math.MinInt64, time.Now()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
