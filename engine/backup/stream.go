package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// These end the read of a stream whose offsets now mean nothing, or other messages.
var (
	errDeleted  = reason.Deleted.Because("it was deleted during the backup, which lacks whatever was written after the last message that it has")
	errReplaced = reason.Replaced.Because("it was deleted and created again during the backup, which holds messages of the old stream only; " +
		"the next backup will have the new one")
)

var (
	errGap             = reason.RetentionGap.Because("retention removed some of its messages before they were read; lengthen its retention, or back it up sooner")
	errIdentityUnknown = reason.IdentityUnknown.Because("retention removed the last message that was read before an interruption, " +
		"so nothing shows that the later messages are of the same stream; take another backup")
)

// isGone reports whether the entry is of a stream that no longer exists, whatever has its name now.
func isGone(entry manifest.Queue) bool {
	return entry.ReasonCode == reason.Deleted && entry.Status != manifest.Skipped || entry.ReasonCode == reason.Replaced
}

// markDeleted concludes the entry of a stream that the broker no longer has.
func markDeleted(entry manifest.Queue) manifest.Queue {
	entry.Conclude(manifest.Truncated, errDeleted)
	if len(entry.Segments) == 0 {
		entry.Conclude(manifest.Skipped, errDeletedUnread)
	}
	return entry
}

// streamCapture is the work on one stream. Reading takes nothing from a stream,
// so after any failure it goes on from where it was.
type streamCapture struct {
	*run

	queue  queue
	client *stream.Client
	writer *segment.Writer
	meter  *streamMeter
	// endTurn lets another queue be read, while this one only waits.
	endTurn func()

	// next is the first offset not yet read. It is certain only once positioned:
	// until then retention removing the head is no gap.
	next       int64
	positioned bool
	// oldest is the first offset that the replica last said it had.
	oldest int64
	// storedBy is a time by which the broker had the offset before next.
	storedBy int64
	taken    int64
	// lastChecksum is of the last message that this run read over AMQP, or 0.
	lastChecksum uint32
	// fileRoom is the least that still fits in the file that is read over AMQP, of fileBytes.
	fileRoom, fileBytes int64

	// mu guards entry, which the writer adds stored segments to.
	mu    sync.Mutex
	entry manifest.Queue
}

// captureStream reads a stream up to its present end.
func (r *run) captureStream(ctx context.Context, q queue, endTurn func()) (manifest.Queue, error) {
	var unusable manifest.Protocol
	if r.streamProtocolOff() {
		unusable = manifest.OverStream
	}
	earlier, err := r.progress.unfinishedStream(ctx, r.draft, q, unusable)
	if err != nil {
		return manifest.Queue{}, err
	}
	c := r.newStreamCapture(q, earlier)
	c.endTurn = endTurn
	ctx, release := c.start(ctx, ctx, func(ctx context.Context) error { return r.progress.saveStream(ctx, q, c.snapshot()) })
	defer release()
	return c.conclude(ctx, c.catchUp(ctx, func() error { return c.readToEnd(ctx, r.progress.started) }))
}

// newStreamCapture continues after the segments of earlier, if it has any.
func (r *run) newStreamCapture(q queue, earlier manifest.Queue) *streamCapture {
	c := &streamCapture{
		run: r, queue: q, client: r.streamClient(q), endTurn: func() {},
		fileBytes: q.rules.StreamFileBytes(), entry: q.entry(manifest.Captured, reason.Reason{}),
	}
	c.entry.Stream = &manifest.Stream{}
	if len(earlier.Segments) == 0 {
		c.fileRoom = c.fileBytes
		return c
	}
	last := earlier.Segments[len(earlier.Segments)-1]
	c.next, c.positioned, c.taken = last.Offsets.Last+1, true, earlier.RecordCount()
	c.storedBy = cmp.Or(last.StoredAt, &last.BackedUpAt).Last
	c.entry.Protocol, c.entry.Segments, c.entry.Stream = earlier.Protocol, earlier.Segments, earlier.Stream
	// Gaps after the last stored message will be met again.
	c.entry.Stream.Gaps = slices.DeleteFunc(c.entry.Stream.Gaps, func(gap manifest.Range) bool { return gap.First >= c.next })
	if earlier.ReasonCode == reason.Undelivered || earlier.ReasonCode == reason.IdentityUnknown {
		c.entry.Conclude(earlier.Status, earlier.Why())
	}
	q.events.Log().Info("resuming the stream", "offset", c.next)
	return c
}

// start opens the writer, which lasts as long as storing. The context returned
// is for reading: it ends with ctx, or when the writer fails.
func (c *streamCapture) start(ctx, storing context.Context, onStored func(context.Context) error) (_ context.Context, release func()) {
	options := segment.WriterOptions{Throttle: true, OnStored: func(segment manifest.Segment) error {
		c.update(func(entry *manifest.Queue) { entry.Segments = append(entry.Segments, segment) })
		err := onStored(storing)
		c.queue.events.Emit(event.Event{Kind: event.SegmentStored, Messages: segment.RecordCount, Bytes: segment.SizeBytes})
		return err
	}}
	if stored := c.entry.Segments; len(stored) > 0 {
		options.FirstSequence = stored[len(stored)-1].Sequence + 1
	}
	c.writer = c.draft.NewQueueWriter(storing, c.queue.Vhost, c.queue.Name, options)
	c.meter = startStreamMeter(c.queue.events)

	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-c.writer.Failed()
		cancel()
	}()
	return ctx, func() {
		c.writer.Abort()
		c.meter.stop()
	}
}

// catchUp repeats read until it succeeds, and applies min_messages, as
// only reading a stream gives its count.
func (c *streamCapture) catchUp(ctx context.Context, read func() error) error {
	err := c.persist(ctx, read)
	if err == nil && c.taken < c.job.Source.Queues.MinMessages && c.snapshot().Status == manifest.Captured {
		return errTooShallow
	}
	return err
}

// readProtocol returns the protocol that the stream was begun with, or else the job's.
func (c *streamCapture) readProtocol(ctx context.Context) (manifest.Protocol, error) {
	if protocol := c.snapshot().Protocol; protocol != "" {
		return protocol, nil
	}
	protocol, err := c.streamProtocol(ctx, c.queue)
	c.update(func(entry *manifest.Queue) { entry.Protocol = protocol })
	return protocol, err
}

// read takes what one replica has now, or follows it.
func (c *streamCapture) read(ctx context.Context, follow bool) error {
	switch protocol, err := c.readProtocol(ctx); {
	case err != nil:
		return err
	case protocol == manifest.OverAMQP:
		return c.readOverAMQP(ctx, follow)
	default:
		return c.readChunks(ctx, follow)
	}
}

// conclude stores what has been read, whatever ended the read, and returns the
// stream's entry. A cause that concerns this stream alone is no error.
func (c *streamCapture) conclude(ctx context.Context, cause error) (manifest.Queue, error) {
	ctx = context.WithoutCancel(ctx)
	if errors.Is(cause, errTooShallow) {
		c.writer.Abort()
		return manifest.Queue{}, errors.Join(c.draft.Discard(ctx, c.snapshot().Segments), cause)
	}
	if _, err := c.writer.Close(); err != nil {
		return manifest.Queue{}, err
	}
	c.meter.stop()
	entry := c.snapshot()
	switch short, own := shortfall(c.queue, cause); {
	case cause == nil:
		if entry.Status == manifest.Captured && len(entry.Stream.Gaps) > 0 {
			entry.Conclude(manifest.Truncated, errGap)
		}
	case errors.Is(cause, stream.ErrCorrupt):
		return entry, fmt.Errorf("%w; replace the replica that has it, or leave the stream out with %s.exclude", cause, selectionPath)
	case !own:
		return entry, cause
	case len(entry.Segments) == 0:
		return short, nil
	case errors.Is(cause, broker.ErrNotFound):
		entry = markDeleted(entry)
	default:
		entry.Conclude(manifest.Truncated, short.Why())
	}
	entry.MessageCount = c.taken
	return entry, nil
}

func (c *streamCapture) update(change func(*manifest.Queue)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.entry)
}

// snapshot returns the entry with the segments stored so far.
func (c *streamCapture) snapshot() manifest.Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, details := c.entry, *c.entry.Stream
	details.Gaps, details.ConsumerOffsets = slices.Clone(details.Gaps), maps.Clone(details.ConsumerOffsets)
	details.PublishingIDs = maps.Clone(details.PublishingIDs)
	entry.Segments, entry.Stream = slices.Clip(entry.Segments), &details
	return entry
}

// fallShort makes the stream partial, and lets the read go on. The first reason stands.
func (c *streamCapture) fallShort(why reason.Reason) {
	c.update(func(entry *manifest.Queue) {
		if entry.Status == manifest.Captured {
			entry.Conclude(manifest.Truncated, why)
		}
	})
}

// noteStart takes the first offset that a read was given. A read asks for the last
// message again, as only that shows the stream to be the same. If more than that
// is gone, the gap makes the backup partial.
func (c *streamCapture) noteStart(first int64) {
	if c.taken > 0 && first == c.next {
		c.fallShort(errIdentityUnknown)
	}
}

// noteGap records that retention has removed the offsets from next up to first.
// Where a cycle starts, those count that the one before does not hold either.
func (c *streamCapture) noteGap(first int64) {
	from, known := c.next, c.positioned
	if !known {
		from, known = c.cycle.reached[c.queue.key()]
	}
	if known && first > from {
		gap := manifest.Range{First: from, Last: first - 1}
		c.update(func(entry *manifest.Queue) { entry.Stream.Gaps = append(entry.Stream.Gaps, gap) })
		c.queue.events.Log().Info("retention removed offsets before they were read", "first", gap.First, "last", gap.Last)
	}
	c.next, c.positioned = max(c.next, first), true
}
