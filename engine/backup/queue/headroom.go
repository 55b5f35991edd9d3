package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
)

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
