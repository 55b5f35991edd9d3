package backup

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
	figuresPatience = 15 * time.Second
	// A node that is lost but not yet given up never answers.
	measureTimeout = 15 * time.Second
)

// headroom is one reading of the gauge.
type headroom struct {
	safety.Headroom

	// alarm means that a node is in its memory alarm, or will be when it next looks.
	alarm bool
	// provisional means that real figures are on their way.
	provisional bool
}

// memoryFigures is the part of the management API that tells of memory.
type memoryFigures interface {
	Memory(context.Context) ([]management.NodeMemory, error)
	MemoryAlarm(context.Context) (bool, error)
	MetricsAreOff(context.Context) (bool, error)
}

// gauge finds the headroom, as well as this user can on this broker.
type gauge struct {
	figures memoryFigures
	// fixed stands in for the headroom where that cannot be measured.
	fixed int64

	mu sync.Mutex
	// blind means that asking again is of no use; the broker logs each refusal.
	blind bool
	// measured is the last real figure, and missing when there first was none.
	measured headroom
	missing  time.Time
}

func (g *gauge) read(ctx context.Context) (headroom, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	asking, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	if !g.blind {
		nodes, err := g.figures.Memory(asking)
		switch {
		case err == nil && len(nodes) > 0:
			node := management.Fullest(nodes)
			g.measured = headroom{Headroom: safety.Headroom{Free: node.Headroom(), Ceiling: node.Usable(), Node: node.Node}, alarm: node.Used >= node.Limit}
			g.missing = time.Time{}
			return g.measured, nil
		case ctx.Err() != nil, errors.Is(err, management.ErrUnreachable):
			return headroom{}, err
		case errors.Is(err, management.ErrNoMemoryFigures):
			g.blind, _ = g.figures.MetricsAreOff(asking)
		default:
			g.blind = management.IsDenied(err)
		}
	}
	if alarm, _ := g.figures.MemoryAlarm(asking); alarm {
		return headroom{Headroom: safety.Headroom{Free: -1, Ceiling: g.fixed}, alarm: true}, nil
	}
	return g.guess(), nil
}

// guess is the fixed budget, but less where better figures have been or soon will be.
func (g *gauge) guess() headroom {
	guessed := headroom{Headroom: safety.Headroom{Free: g.fixed, Ceiling: g.fixed}}
	if g.missing.IsZero() {
		g.missing = time.Now()
	}
	if !g.blind && time.Since(g.missing) < figuresPatience {
		guessed.Free, guessed.provisional = g.fixed/smallShare, true
	}
	if g.measured.Node != "" {
		guessed.Free = min(guessed.Free, max(0, g.measured.Free))
		guessed.Ceiling = guessed.Free
	}
	return guessed
}
