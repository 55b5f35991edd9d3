package queue

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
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
	// shards is the number of jobs that divide the headroom.
	shards int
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

func newMemoryBudget(figures memoryFigures, fixed int64, shards int) *memoryBudget {
	return &memoryBudget{gauge: &gauge{figures: figures, fixed: fixed}, shards: shards, best: math.MinInt64}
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
	sample.Headroom = sample.ShareOf(b.shards)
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
		if cost <= b.available() {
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

// growIfSmall is like growTo, for memory that the read can do without. It never makes a read large, which would need watching.
func (r *reservation) growIfSmall(cost int64) bool {
	b := r.budget
	b.mu.Lock()
	small := cost-r.size+b.reserved+b.released <= b.sample.Free/smallShare
	b.mu.Unlock()
	return cost <= r.size || small && r.growTo(cost)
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

const (
	// A node that has just started has its figures within this time.
	figuresTimeout = 15 * time.Second
	// A node that is down, but still counted as running, never answers.
	measureTimeout = 15 * time.Second
)

// headroom is one reading of the gauge.
type headroom struct {
	safety.Headroom

	// alarm means that a node is in its memory alarm, or will be at its next check.
	alarm bool
	// provisional means that real figures are expected soon.
	provisional bool
}

// memoryFigures is the part of the management API that reports memory.
type memoryFigures interface {
	Memory(context.Context) ([]management.NodeMemory, error)
	MemoryAlarm(context.Context) (bool, error)
	MetricsAreOff(context.Context) (bool, error)
}

// gauge finds the headroom, as well as this user can on this broker.
type gauge struct {
	figures memoryFigures
	// fixed is used as the headroom where that cannot be measured.
	fixed int64

	mu sync.Mutex
	// unmeasurable means that asking again is of no use, and the broker would log each refusal.
	unmeasurable bool
	// measured is the last real figure, and missing is since when there has been none.
	measured headroom
	missing  time.Time
	// reads has the reading that is under way for readShared.
	reads singleflight.Group
}

// readShared gives one reading to all who ask while it is under way. They must be parts of one job, which end together.
func (g *gauge) readShared(ctx context.Context) (headroom, error) {
	room, err, _ := g.reads.Do("", func() (any, error) { return g.read(ctx) })
	return room.(headroom), err // Nothing else is returned.
}

func (g *gauge) read(ctx context.Context) (headroom, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	request, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	if !g.unmeasurable {
		nodes, err := g.figures.Memory(request)
		switch {
		case err == nil && len(nodes) > 0:
			node := management.Fullest(nodes)
			g.measured = headroom{Headroom: safety.Headroom{Free: node.Headroom(), Ceiling: node.Usable(), Node: node.Node}, alarm: node.Used >= node.Limit}
			g.missing = time.Time{}
			return g.measured, nil
		case ctx.Err() != nil, errors.Is(err, management.ErrUnreachable):
			return headroom{}, err
		case errors.Is(err, management.ErrNoMemoryFigures):
			g.unmeasurable, _ = g.figures.MetricsAreOff(request)
		default:
			g.unmeasurable = management.IsDenied(err)
		}
	}
	if alarm, _ := g.figures.MemoryAlarm(request); alarm {
		return headroom{Headroom: safety.Headroom{Free: -1, Ceiling: g.fixed}, alarm: true}, nil
	}
	return g.guess(), nil
}

// guess is the fixed budget, or less if real figures were lower or are expected soon.
func (g *gauge) guess() headroom {
	guessed := headroom{Headroom: safety.Headroom{Free: g.fixed, Ceiling: g.fixed}}
	if g.missing.IsZero() {
		g.missing = time.Now()
	}
	if !g.unmeasurable && time.Since(g.missing) < figuresTimeout {
		guessed.Free, guessed.provisional = g.fixed/smallShare, true
	}
	if g.measured.Node != "" {
		guessed.Free = min(guessed.Free, max(0, g.measured.Free))
		guessed.Ceiling = guessed.Free
	}
	return guessed
}
