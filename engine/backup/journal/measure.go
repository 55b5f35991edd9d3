package journal

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

// measureTimeout ends a listing that waits for a queue which does not answer.
const measureTimeout = time.Minute

// measurer reads the depths and the publish counters of the journaled queues. A reading that fails
// needs no handling: it leaves out a depth, and the next reading of a counter includes it.
type measurer struct {
	client   *management.Client
	appender *appender
	pace     Pace
	log      *slog.Logger
}

// run measures one vhost until ctx ends.
func (m *measurer) run(ctx context.Context, vhost string) {
	var group sync.WaitGroup
	defer group.Wait()
	start := func(what string, interval time.Duration, measure func(context.Context, string) error) {
		failing := false
		group.Go(func() {
			poll(ctx, interval, func() {
				request, cancel := context.WithTimeout(ctx, measureTimeout)
				defer cancel()
				err := measure(request, vhost)
				if err != nil && !failing && ctx.Err() == nil {
					m.log.Warn("the journal could not read the queues' "+what+"; trying again", "vhost", vhost, "cause", err)
				}
				failing = err != nil
			})
		})
	}
	start("depths", m.pace.DepthEvery, m.recordDepths)
	start("publish counters", m.pace.CountEvery, m.count)
}

func (m *measurer) recordDepths(ctx context.Context, vhost string) error {
	a := m.appender
	asked := a.clock.now()
	listed, err := m.client.Totals(ctx, vhost)
	totals := make(map[string]management.QueueTotals, len(listed))
	for _, t := range listed {
		totals[t.Name] = t
	}
	m.eachQueue(vhost, func(q *queue) {
		if record := q.state.Depths.observe(totals[q.entry.Name], asked, a.clock.now(), q.state.LastArrival); record != nil {
			a.append(q, record)
		}
	})
	return err
}

func (m *measurer) count(ctx context.Context, vhost string) error {
	asked := m.appender.clock.now()
	counted, err := m.client.PublishCounters(ctx, vhost)
	if err != nil {
		return err
	}
	m.eachQueue(vhost, func(q *queue) {
		if counted == nil {
			q.cannotCount(asked)
			return
		}
		toQueue, hasQueue := counted.Queues[q.entry.Name]
		if toCompanion, hasCompanion := counted.Queues[q.companion]; hasQueue && hasCompanion {
			q.count(sample{At: asked, Queue: toQueue.Published, Companion: toCompanion.Published, Default: counted.DefaultExchange, accounted: toQueue.Accounted})
		}
	})
	return nil
}

func (m *measurer) eachQueue(vhost string, visit func(*queue)) {
	m.appender.locked(func() {
		for _, q := range m.appender.queues {
			if q.entry.Vhost == vhost && !q.entry.Deleted {
				visit(q)
			}
		}
	})
}
