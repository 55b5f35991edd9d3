package backup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

const (
	// A node that has just started has its figures within this time.
	figuresPatience = 15 * time.Second
	// A node that is lost but not yet given up never answers.
	measureTimeout = 15 * time.Second
)

// headroom is how much of the broker's memory reads may use.
type headroom struct {
	// free is below zero when the broker is near its alarm, or in it.
	free int64
	// ceiling is what no amount of waiting can pass.
	ceiling int64
	// node is the fullest, or "" if the figures are the fixed budget's.
	node string
	// provisional means that real figures are on their way.
	provisional bool
}

func (h headroom) refusal(depth, cost int64) error {
	need := fmt.Sprintf("holding its %d messages would take about %s of the broker's memory", depth, size(cost))
	switch {
	case h.node != "":
		return refusal(fmt.Sprintf("%s, and node %s has %s to spare below its alarm; raise vm_memory_high_watermark or let the queue drain, %s",
			need, h.node, size(h.free), orForce))
	case h.free < 0:
		return refusal(fmt.Sprintf("%s, and a memory alarm is in force; raise vm_memory_high_watermark or wait for it to clear, %s", need, orForce))
	default:
		return refusal(fmt.Sprintf("%s, and with the headroom unknown reads are limited to %s; give the management user the monitoring tag "+
			"and turn management metrics on, raise backup.max_held_bytes, %s", need, size(h.ceiling), orForce))
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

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
			g.measured, g.missing = headroom{free: node.Headroom(), ceiling: node.Usable(), node: node.Node}, time.Time{}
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
		return headroom{free: -1, ceiling: g.fixed}, nil
	}
	return g.guess(), nil
}

// guess is the fixed budget, but less where better figures have been or soon will be.
func (g *gauge) guess() headroom {
	guessed := headroom{free: g.fixed, ceiling: g.fixed}
	if g.missing.IsZero() {
		g.missing = time.Now()
	}
	if !g.blind && time.Since(g.missing) < figuresPatience {
		guessed.free, guessed.provisional = g.fixed/smallShare, true
	}
	if g.measured.node != "" {
		guessed.free = min(guessed.free, max(0, g.measured.free))
		guessed.ceiling = guessed.free
	}
	return guessed
}
