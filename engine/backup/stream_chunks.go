package backup

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
)

// readChunks reads over the stream protocol, which keeps every byte.
func (c *streamCapture) readChunks(ctx context.Context, follow bool) error {
	status, err := c.refreshStatus(ctx)
	switch {
	case err != nil:
		return err
	case status.Empty && c.next > 0:
		return errReplaced
	case status.Empty:
		c.positioned = true
	}
	through := status.LastChunk
	if follow {
		through = stream.Forever
	} else if c.meter.begin(through + 1 - max(c.next, status.First)); status.Empty {
		return nil
	}
	// The last chunk is read again, to see that this is still the same stream.
	return c.client.Read(ctx, c.queue.Name, max(0, min(c.next-1, status.LastChunk)), through, c.takeChunk)
}

// refreshStatus also brings the consumers' offsets up to date.
func (c *streamCapture) refreshStatus(ctx context.Context) (stream.Status, error) {
	status, err := c.client.Status(ctx, c.queue.Name, c.job.Backup.StreamConsumers)
	if len(status.Consumers) > 0 {
		c.update(func(entry *archive.Queue) { entry.Stream.ConsumerOffsets = status.Consumers })
	}
	return status, err
}

func (c *streamCapture) takeChunk(chunk *stream.Chunk) error {
	if chunk.First < c.next && chunk.StoredAt > c.storedAt {
		return errReplaced
	}
	c.noteGap(chunk.First)

	record := archive.Record{Kind: archive.StreamRecord, CapturedAt: time.Now().UnixMilli(), StoredAt: chunk.StoredAt}
	before, size, unexplainedFilter := c.taken, 0, chunk.Filtered
	err := chunk.Each(func(offset int64, entry []byte) error {
		unexplainedFilter = unexplainedFilter && amqp10.FilterValue(entry) == nil
		if offset < c.next {
			return nil
		}
		record.Offset, record.Body = offset, entry
		c.taken, size = c.taken+1, size+len(entry)
		return c.writer.Append(&record)
	})
	if err != nil {
		return err
	}
	if unexplainedFilter {
		c.update(func(entry *archive.Queue) { entry.Stream.FilterValuesLost = true })
	}
	if chunk.Next >= c.next {
		c.next, c.storedAt = chunk.Next, chunk.StoredAt
	}
	c.meter.add(c.taken-before, size, chunk.Lag)
	return nil
}
