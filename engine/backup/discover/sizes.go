package discover

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

const (
	// unmeasuredSize stands for a message that the metrics do not cover: a stream's, or one of the last few seconds.
	unmeasuredSize = 32 << 10
	// sizesLifetime is long, because listing metrics is costly and sizes are only hints.
	sizesLifetime = 2 * time.Minute
)

// Size estimates how many bytes reading the queue moves. Without metrics, every queue counts as large.
func (c *Catalog) Size(ctx context.Context, q Queue) int64 {
	// Each vhost is asked once in a lifetime, also if that fails.
	sizes, _ := c.of(q.Vhost).sizes.since(ago(sizesLifetime), func() (map[string]int64, error) { return c.estimateSizes(ctx, q.Vhost), nil })
	if size, listed := sizes[q.Name]; listed {
		return size
	}
	return math.MaxInt64
}

// FetchSizes spares [Catalog.Size] a wait for each vhost in turn.
func (c *Catalog) FetchSizes(ctx context.Context, queues []Queue) {
	var group errgroup.Group
	group.SetLimit(concurrentListings)
	for i, q := range queues {
		if i == 0 || q.Vhost != queues[i-1].Vhost {
			group.Go(func() error { c.Size(ctx, q); return nil })
		}
	}
	_ = group.Wait() // No task fails.
}

// MeasuredSizes lists what the metrics say of a vhost's queues, which costs far less than the [Catalog.Stats] of each.
// It returns nil on any failure, which is kept too, so that no other queue waits for it.
func (c *Catalog) MeasuredSizes(ctx context.Context, vhost string) map[string]management.QueueSize {
	sizes, _ := c.of(vhost).measured.since(ago(sizesLifetime), func() (map[string]management.QueueSize, error) {
		ctx, cancel := context.WithTimeout(ctx, statsTimeout)
		defer cancel()
		sizes, err := c.client.QueueSizes(ctx, vhost)
		if err != nil {
			c.observer.Log().Debug("continuing without the queues' sizes", "vhost", vhost, "cause", err)
			sizes = nil
		}
		return sizes, nil
	})
	return sizes
}

// estimateSizes returns nil on any failure.
func (c *Catalog) estimateSizes(ctx context.Context, vhost string) map[string]int64 {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	var measured map[string]management.QueueSize
	var totals []management.QueueTotals
	var off bool
	var group errgroup.Group
	group.Go(func() error { measured = c.MeasuredSizes(ctx, vhost); return nil })
	group.Go(func() (err error) { totals, err = c.client.Totals(ctx, vhost); return err })
	group.Go(func() (err error) {
		off, err = c.metricsOff.since(time.Time{}, func() (bool, error) { return c.client.MetricsAreOff(ctx) })
		return err
	})
	if group.Wait() != nil || off || measured == nil {
		return nil
	}
	sizes := make(map[string]int64, len(totals))
	for _, t := range totals {
		sizes[t.Name] = estimateSize(measured[t.Name], t)
	}
	return sizes
}

func estimateSize(measured management.QueueSize, now management.QueueTotals) int64 {
	messages := measured.Messages
	if now.Messages != nil {
		messages = max(messages, *now.Messages)
	}
	if measured.Bytes == 0 || measured.Messages == 0 {
		return max(measured.Bytes, messages*unmeasuredSize)
	}
	return messages * (measured.Bytes/measured.Messages + broker.DeliveryOverhead)
}
