package backup

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
)

// consumersTimeout bounds the refresh of consumers' offsets, which an outage must not hold up.
const consumersTimeout = 3 * time.Second

// readChunks reads over the stream protocol, which keeps every byte.
func (c *streamCapture) readChunks(ctx context.Context, follow bool) error {
	status, err := c.client.Status(ctx, c.queue.Name, c.job.Backup.StreamConsumers)
	switch {
	case err != nil:
		return err
	case status.Empty && c.next > 0:
		return c.explainEmptiness(ctx)
	case status.Empty:
		c.positioned = true
	}
	c.oldest = status.First
	through := status.LastChunk
	if follow {
		through = stream.Forever
	} else if c.meter.begin(through + 1 - max(c.next, status.First)); status.Empty {
		return nil
	}
	defer c.attached.Store(false)
	// The last chunk is read again, to see that this is still the same stream.
	return c.client.Read(ctx, c.queue.Name, max(0, min(c.next-1, status.LastChunk)), through, func(chunk *stream.Chunk) error {
		if chunk.First < c.next && chunk.StoredAt > c.storedBy {
			return errReplaced
		}
		if !c.attached.Swap(true) {
			c.noteConsumers(status)
		}
		return c.takeChunk(chunk)
	})
}

// refreshConsumers may fail: older offsets only make consumers read some messages again.
func (c *streamCapture) refreshConsumers(ctx context.Context) {
	if len(c.job.Backup.StreamConsumers) == 0 || !c.attached.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, consumersTimeout)
	defer cancel()
	status, err := c.client.Status(ctx, c.queue.Name, c.job.Backup.StreamConsumers)
	if err != nil {
		c.queue.events.Log().Debug("keeping the consumers' earlier offsets", "cause", err)
	}
	c.noteConsumers(status)
}

// noteConsumers ignores offsets that may be those of another stream of the same name.
func (c *streamCapture) noteConsumers(status stream.Status) {
	if len(status.Consumers) > 0 && c.attached.Load() {
		c.update(func(entry *archive.Queue) { entry.Stream.ConsumerOffsets = status.Consumers })
	}
}

func (c *streamCapture) takeChunk(chunk *stream.Chunk) error {
	c.noteGap(chunk.First)

	record := archive.Record{Kind: archive.StreamRecord, CapturedAt: time.Now().UnixMilli(), StoredAt: chunk.StoredAt}
	before, size, unexplainedFilter := c.taken, 0, chunk.Filtered
	err := chunk.Each(func(offset int64, entry []byte) error {
		unexplainedFilter = unexplainedFilter && amqp10.FilterValue(entry) == nil
		if offset < c.next {
			return nil
		}
		record.Offset, record.Body = offset, entry
		c.next, c.storedBy, c.taken, size = offset+1, chunk.StoredAt, c.taken+1, size+len(entry)
		return c.writer.Append(&record)
	})
	if err != nil {
		return err
	}
	if unexplainedFilter {
		c.update(func(entry *archive.Queue) { entry.Stream.FilterValuesLost = true })
	}
	if chunk.Next >= c.next {
		c.next, c.storedBy = chunk.Next, chunk.StoredAt
	}
	c.meter.add(c.taken-before, size, chunk.Lag)
	return nil
}
