package backup

import (
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/internal/lanes"
)

// maxReaders is how many connections a job, or all its shards together, may read small queues on.
const maxReaders = 128

// width returns how many of the queues may be read at once, if they are small.
func (s *sources) width(ctx context.Context, queues []discover.Queue) int {
	least := s.settings.QueuesAtOnce()
	width := lanes.Width(s.broker.Client.RoundTrip(), least, maxReaders/s.settings.Shards)
	if s.settings.MaxConcurrentQueues > 0 || min(width, len(queues)) <= least || s.broker.MayLimitConnections(ctx, queues) {
		return least
	}
	return width
}

// pacer starts the reads of a job's queues.
type pacer struct {
	lanes *lanes.Lanes
	width int
	// catalog is nil if size makes no difference.
	catalog *discover.Catalog
}

func (s *sources) newPacer(ctx context.Context, queues []discover.Queue) pacer {
	count := s.settings.QueuesAtOnce()
	p := pacer{width: s.width(ctx, queues)}
	if p.lanes = lanes.New(count, p.width); p.width > count {
		p.catalog = s.broker.Catalog
		p.catalog.FetchSizes(ctx, queues)
	}
	return p
}

// enter waits for the queue's turn. leave may be called any number of times.
func (p pacer) enter(ctx context.Context, q discover.Queue) (leave func(), err error) {
	var size int64
	if p.catalog != nil {
		size = p.catalog.Size(ctx, q)
	}
	if leave, err = p.lanes.Enter(ctx, size); err != nil {
		return nil, err
	}
	return sync.OnceFunc(leave), nil
}
