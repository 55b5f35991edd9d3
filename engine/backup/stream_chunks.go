package backup

import (
	"context"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	// maxPublishingIDs is as many as the broker itself keeps.
	maxPublishingIDs = 255
	// restorePublisher begins the names under which a restore publishes.
	restorePublisher = "rabbitmq-backup."
)

// readChunks reads over the stream protocol, which keeps every byte.
func (c *streamCapture) readChunks(ctx context.Context, follow bool) error {
	status, err := c.client.Status(ctx, c.queue.Name, nil)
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
	started := false
	// The last chunk is read again, to see that this is still the same stream.
	return c.client.Read(ctx, c.queue.Name, max(0, min(c.next-1, status.LastChunk)), through, func(chunk *stream.Chunk) error {
		if chunk.First < c.next && chunk.StoredAt > c.storedBy {
			return errReplaced
		}
		if !started {
			started = true
			c.noteStart(chunk.First)
		}
		return c.takeChunk(chunk)
	})
}

// noteTracking keeps the broker's own records of consumers and publishers.
func (c *streamCapture) noteTracking(chunk *stream.Chunk) {
	c.update(func(entry *manifest.Queue) {
		details := entry.Stream
		for name, offset := range chunk.StoredOffsets() {
			details.ConsumerOffsets = withEntry(details.ConsumerOffsets, name, offset)
		}
		for name, id := range chunk.Publishers() {
			_, known := details.PublishingIDs[name]
			if known || len(details.PublishingIDs) < maxPublishingIDs && !strings.HasPrefix(name, restorePublisher) {
				details.PublishingIDs = withEntry(details.PublishingIDs, name, id)
			}
		}
	})
}

// withEntry sets a key in a map that may be nil.
func withEntry(values map[string]int64, key string, value int64) map[string]int64 {
	if values == nil {
		return map[string]int64{key: value}
	}
	values[key] = value
	return values
}

func (c *streamCapture) takeChunk(chunk *stream.Chunk) error {
	c.noteGap(chunk.First)
	if chunk.Next > c.next {
		c.noteTracking(chunk)
	}

	record := message.Message{Kind: message.FromStream, CapturedAt: time.Now().UnixMilli(), StoredAt: chunk.StoredAt}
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
		c.update(func(entry *manifest.Queue) { entry.Stream.FilterValuesLost = true })
	}
	if chunk.Next >= c.next {
		c.next, c.storedBy = chunk.Next, chunk.StoredAt
	}
	c.meter.add(c.taken-before, size, chunk.Lag)
	return nil
}
