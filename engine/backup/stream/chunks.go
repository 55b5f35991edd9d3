package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	// maxPublishingIDs is as many as the broker itself keeps.
	maxPublishingIDs = 255
	// restorePublisher begins the names under which a restore publishes.
	restorePublisher = "rabbitmq-backup."
	// clockMargin covers a clock that is given in whole seconds, and nodes whose clocks differ a little.
	clockMargin = 3 * time.Second
)

// chunkReader reads over the stream protocol, which keeps every byte.
type chunkReader struct {
	queue  discover.Queue
	rec    *recorder
	end    *endFinder
	client *brokerstream.Client
	// finder is nil unless an incremental job has yet to look for the stream's earlier segments.
	finder *incrementFinder
}

// read takes what the replica has after the recorder's position, from an earlier backup where it can.
func (c *chunkReader) read(ctx context.Context, follow bool) error {
	rec := c.rec
	if c.finder != nil {
		found, err := c.finder.take(ctx, rec)
		if err != nil {
			return err
		}
		if c.finder = nil; found != nil {
			if err := rec.expect(found); err != nil {
				return err
			}
		}
	}
	for rec.ahead != nil {
		if start := rec.ahead.runs[0][0].Offsets.First; start > 0 {
			if err := c.readBefore(ctx, start, false); err != nil {
				return err
			}
		}
		if err := rec.reuseRun(ctx); err != nil {
			return err
		}
	}
	return c.readBefore(ctx, math.MaxInt64, follow)
}

// readBefore reads from the broker, and takes no offset from until on.
func (c *chunkReader) readBefore(ctx context.Context, until int64, follow bool) error {
	rec := c.rec
	status, err := c.client.Status(ctx, c.queue.Name, nil)
	switch {
	case err != nil:
		return err
	case status.Empty && rec.next > 0:
		return c.explainEmpty(ctx)
	case status.Empty:
		rec.positioned = true
	}
	rec.oldest = status.First
	through := min(status.LastChunk, until-1)
	if follow {
		through = brokerstream.Forever
	} else if rec.meter.begin(status.LastChunk + 1 - max(rec.next, status.First) - rec.ahead.messages()); status.Empty {
		return nil
	}
	started := false
	// The last chunk is read again, to see that this is still the same stream.
	return c.client.Read(ctx, c.queue.Name, max(0, min(rec.next-1, status.LastChunk)), through, func(chunk *brokerstream.Chunk) error {
		if chunk.First < rec.next && chunk.StoredAt > rec.storedBy || rec.ahead != nil && chunk.First < until && chunk.StoredAt > rec.ahead.storedBy {
			return errReplaced
		}
		if !started {
			started = true
			rec.noteStart(chunk.First)
		}
		if rec.noteGap(min(chunk.First, until)); chunk.First >= until {
			return nil
		}
		return c.take(chunk, until)
	})
}

func (c *chunkReader) take(chunk *brokerstream.Chunk, until int64) error {
	rec := c.rec
	if chunk.Next > rec.next {
		rec.update(func(entry *manifest.Queue) { addTracking(entry.Stream, chunk) })
	}

	m := message.Message{Kind: message.FromStream, CapturedAt: time.Now().UnixMilli(), StoredAt: chunk.StoredAt}
	before, size, unexplainedFilter := rec.taken, 0, chunk.Filtered
	err := chunk.Each(func(offset int64, entry []byte) error {
		unexplainedFilter = unexplainedFilter && amqp10.FilterValue(entry) == nil
		if offset < rec.next || offset >= until {
			return nil
		}
		m.Offset, m.Body, size = offset, entry, size+len(entry)
		return rec.write(offset, chunk.StoredAt, &m)
	})
	if err != nil {
		return err
	}
	if unexplainedFilter {
		rec.update(func(entry *manifest.Queue) { noteFiltered(entry.Stream, chunk.Next-1) })
	}
	if chunk.Next >= rec.next {
		rec.next, rec.storedBy = min(chunk.Next, until), chunk.StoredAt
	}
	rec.meter.add(rec.taken-before, size, chunk.Lag)
	return nil
}

// addTracking keeps the broker's own records of consumers and publishers.
func addTracking(details *manifest.Stream, chunk *brokerstream.Chunk) {
	for name, offset := range chunk.StoredOffsets() {
		details.ConsumerOffsets = withValue(details.ConsumerOffsets, name, offset)
	}
	for name, id := range chunk.Publishers() {
		_, known := details.PublishingIDs[name]
		if known || len(details.PublishingIDs) < maxPublishingIDs && !strings.HasPrefix(name, restorePublisher) {
			details.PublishingIDs = withValue(details.PublishingIDs, name, id)
		}
	}
}

// withValue sets a key in a map that may be nil.
func withValue(values map[string]int64, key string, value int64) map[string]int64 {
	if values == nil {
		return map[string]int64{key: value}
	}
	values[key] = value
	return values
}

// readToEnd asks the leader of a replicated stream, because a replica knows only its own end.
// The leader's last chunk is exact.
func (c *chunkReader) readToEnd(ctx context.Context, since time.Time) error {
	if !c.queue.IsReplicated() {
		return c.read(ctx, false)
	}
	leader, err := c.askLeader(ctx)
	if errors.Is(err, brokerstream.ErrNoLeader) {
		return c.end.readToCount(ctx, c, since, err)
	} else if err != nil {
		return err
	}
	reached := func(status brokerstream.Status) bool { return status.Empty || c.rec.next > status.LastChunk }
	return c.end.readUntil(ctx, c, func(bool) (*endDoubt, error) {
		if reached(leader) {
			return nil, nil
		}
		// A new leader may lack a last chunk that was never confirmed.
		if now, err := c.askLeader(ctx); err == nil && reached(now) {
			return nil, nil
		}
		return c.end.replicaBehind(leader.LastChunk), nil
	})
}

func (c *chunkReader) askLeader(ctx context.Context) (brokerstream.Status, error) {
	return c.client.Leaders.Status(ctx, c.client, c.queue.Name)
}

// explainEmpty says why a stream that has been read from has nothing now.
func (c *chunkReader) explainEmpty(ctx context.Context) error {
	if !c.queue.IsReplicated() {
		return errReplaced
	}
	leader, err := c.askLeader(ctx)
	if errors.Is(err, brokerstream.ErrNoLeader) {
		var count int64
		count, err = c.end.leaderCount(ctx)
		leader.Empty = count == 0
	}
	switch {
	case err != nil:
		return err
	case leader.Empty:
		return errReplaced
	default:
		return fmt.Errorf("the stream's replica is %w: it has not yet copied any message from the leader", broker.ErrUnavailable)
	}
}

func (c *chunkReader) hasReadPast(ctx context.Context, since time.Time) (bool, error) {
	elapsed := time.Since(since)
	now, err := c.end.broker.Client.Management.Clock(ctx)
	return err == nil && time.UnixMilli(c.rec.storedBy).After(now.Add(clockMargin-elapsed)), err
}

func (*chunkReader) undelivered() int64 { return 0 }
