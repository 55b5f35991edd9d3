package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/broker"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

var (
	errDeleted  = reason.Deleted.Because("the stream was deleted during the backup. The messages that were read can be restored, and any later ones are lost")
	errReplaced = reason.Replaced.Because("the stream was deleted and created again during the backup. This backup has messages of the old stream only. " +
		"The next backup will have the new stream")
	errGap = reason.RetentionGap.Because("retention removed some of the stream's messages before they were read. " +
		"To prevent this, lengthen the stream's retention, or back it up sooner")
	errIdentityUnknown = reason.IdentityUnknown.Because("the backup was interrupted, and retention removed the last message that it had read. " +
		"Nothing shows that the later messages are from the same stream. Take another backup")
)

// recorder keeps what has been read of one stream: the position, the segments and the manifest's entry.
type recorder struct {
	position

	task   capture.Task
	meter  *meter
	writer *segment.Writer
	// flushing is set when the writer is closed only to be replaced, by openWriter.
	flushing   *atomic.Bool
	openWriter func()
	// add puts a stored segment in the entry.
	add func(manifest.Segment) error
	// ahead is nil unless an earlier backup has some of the offsets after the position.
	ahead *increment
	// oldest is the first offset that the replica last said it had.
	oldest       int64
	previousEnds map[string]int64

	// mu guards entry, to which the writer's goroutine adds stored segments.
	mu    sync.Mutex
	entry manifest.Queue
}

// start opens the writer, which lasts as long as storing. The context returned
// is for reading: it ends with ctx, or when the writer fails.
func (r *recorder) start(ctx, storing context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	r.add = func(stored manifest.Segment) error {
		r.update(func(entry *manifest.Queue) { entry.Segments = append(entry.Segments, stored) })
		return r.task.OnProgress(storing, r.snapshot())
	}
	r.openWriter = func() {
		q, closing := r.task.Queue, new(atomic.Bool)
		writer := r.task.Draft.NewQueueWriter(storing, q.Vhost, q.Name, segment.WriterOptions{
			Throttle: true, FirstSequence: r.nextSequence(),
			OnStored: func(stored manifest.Segment) error {
				defer capture.ReportStored(q, stored)
				return r.add(stored)
			},
		})
		r.writer, r.flushing = writer, closing
		go func() {
			if <-writer.Failed(); !closing.Load() {
				cancel()
			}
		}()
	}
	r.openWriter()
	r.meter = startMeter(r.task.Queue.Events)
	return ctx, func() {
		r.writer.Abort()
		r.meter.stop()
		cancel()
	}
}

// nextSequence follows the numbers of reused segments too, so that no two segments of the entry have the same key.
func (r *recorder) nextSequence() int {
	last := 0
	for _, s := range slices.Concat(r.snapshot().Segments, r.ahead.segments()) {
		last = max(last, s.Sequence)
	}
	return last + 1
}

// afterFlush stores all that has been read, calls change, and goes on with a new segment.
func (r *recorder) afterFlush(change func() error) error {
	r.flushing.Store(true)
	if _, err := r.writer.Close(); err != nil {
		return err
	}
	defer r.openWriter()
	return change()
}

// expect takes the earlier segments that the read will reach.
func (r *recorder) expect(found *increment) error {
	return r.afterFlush(func() error {
		r.ahead = found
		return nil
	})
}

// reuseRun adds the next run of earlier segments to the entry. If the replica has ended before
// that run, which another replica had, it gives up the increment, and the rest is read.
func (r *recorder) reuseRun(ctx context.Context) error {
	ahead := r.ahead
	run := ahead.runs[0]
	if r.next < run[0].Offsets.First {
		r.ahead = nil
		return r.task.Draft.Discard(ctx, ahead.segments())
	}
	return r.afterFlush(func() error {
		if ahead.runs = ahead.runs[1:]; len(ahead.runs) == 0 {
			r.ahead = nil
		}
		r.update(func(entry *manifest.Queue) {
			// The earlier backup has read further than this one, so its records of consumers and publishers are the newer.
			details := entry.Stream
			details.ConsumerOffsets, details.PublishingIDs = maps.Clone(ahead.carried.ConsumerOffsets), maps.Clone(ahead.carried.PublishingIDs)
			if details.Base = ahead.carried.Base; ahead.carried.FilterValuesLost {
				noteFiltered(details, *ahead.carried.LastFilteredOffset)
			}
		})
		for _, s := range run {
			r.position = position{next: s.Offsets.Last + 1, positioned: true, storedBy: s.StoredAt.Last, taken: r.taken + s.RecordCount}
			if err := r.add(s); err != nil {
				return err
			}
		}
		return nil
	})
}

// write appends the message at an offset, which the broker had by storedBy.
func (r *recorder) write(offset, storedBy int64, m *message.Message) error {
	r.position = position{next: offset + 1, positioned: true, storedBy: storedBy, taken: r.taken + 1}
	return r.writer.Append(m)
}

// finish stores what has been read, whatever ended the read, and returns the
// stream's entry. A cause that concerns this stream alone is no error.
func (r *recorder) finish(ctx context.Context, cause error) (manifest.Queue, error) {
	if errors.Is(cause, capture.ErrTooFewMessages) {
		r.writer.Abort()
		return manifest.Queue{}, errors.Join(r.task.Draft.Discard(context.WithoutCancel(ctx), r.snapshot().Segments), cause)
	}
	if _, err := r.writer.Close(); err != nil {
		return manifest.Queue{}, err
	}
	r.meter.stop()
	entry := r.snapshot()
	switch short, isShortfall := capture.Shortfall(r.task.Queue, cause); {
	case cause == nil:
		if entry.Status == manifest.Captured && len(entry.Stream.Gaps) > 0 {
			entry.Conclude(manifest.Truncated, errGap)
		}
	case errors.Is(cause, brokerstream.ErrCorrupt):
		return entry, fmt.Errorf("%w. Replace the damaged replica, or leave the stream out with source.queues.exclude", cause)
	case !isShortfall:
		return entry, cause
	case len(entry.Segments) == 0:
		return short, nil
	case errors.Is(cause, broker.ErrNotFound):
		entry = AsDeleted(entry)
	default:
		entry.Conclude(manifest.Truncated, short.Why())
	}
	entry.MessageCount = r.taken
	return entry, nil
}

func (r *recorder) update(change func(*manifest.Queue)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.entry)
}

// snapshot returns the entry with the segments stored so far.
func (r *recorder) snapshot() manifest.Queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, details := r.entry, *r.entry.Stream
	details.Gaps, details.ConsumerOffsets = slices.Clone(details.Gaps), maps.Clone(details.ConsumerOffsets)
	details.PublishingIDs = maps.Clone(details.PublishingIDs)
	entry.Segments, entry.Stream = slices.Clip(entry.Segments), &details
	return entry
}

// markTruncated lets the read go on. The first reason stays.
func (r *recorder) markTruncated(why reason.Reason) {
	r.update(func(entry *manifest.Queue) {
		if entry.Status == manifest.Captured {
			entry.Conclude(manifest.Truncated, why)
		}
	})
}

// noteStart takes the first offset that a read was given. A read asks for the last message
// again, because only that message shows that the stream is the same. If more than that
// message is gone, the gap makes the backup partial.
func (r *recorder) noteStart(first int64) {
	if r.taken > 0 && first == r.next {
		r.markTruncated(errIdentityUnknown)
	}
}

// noteGap records that retention has removed the offsets from next up to first.
// At the start of a cycle, the gap begins where the previous cycle ended.
func (r *recorder) noteGap(first int64) {
	from, known := r.next, r.positioned
	if !known {
		from, known = r.previousEnds[r.task.Queue.Key()]
	}
	if known && first > from {
		gap := manifest.Range{First: from, Last: first - 1}
		r.update(func(entry *manifest.Queue) { entry.Stream.Gaps = append(entry.Stream.Gaps, gap) })
		r.task.Queue.Events.Log().Info("retention removed offsets before they were read", "first", gap.First, "last", gap.Last)
	}
	r.next, r.positioned = max(r.next, first), true
}

const meterInterval = 200 * time.Millisecond

// meter reports a stream's progress by the clock, so that the last
// messages before a pause are reported too.
type meter struct {
	events               event.Queue
	began                sync.Once
	messages, bytes, lag atomic.Int64
	stop                 func()
}

func startMeter(events event.Queue) *meter {
	m := &meter{events: events}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	m.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() { m.report(ctx) })
	return m
}

// begin announces the stream the first time, with about how much there is to read.
func (m *meter) begin(expected int64) {
	m.began.Do(func() { m.events.Emit(event.Event{Kind: event.QueueStarted, Messages: max(0, expected)}) })
}

func (m *meter) add(messages int64, bytes int, lag int64) {
	m.bytes.Add(int64(bytes))
	m.messages.Add(messages)
	m.lag.Store(lag)
}

func (m *meter) report(ctx context.Context) {
	for reported, last := int64(-1), false; !last; {
		last = wait.For(ctx, meterInterval) != nil
		if messages := m.messages.Swap(0); messages > 0 {
			m.events.Emit(event.Event{Kind: event.Read, Messages: messages, Bytes: m.bytes.Swap(0)})
		}
		if lag := m.lag.Load(); lag != reported {
			m.events.Emit(event.Event{Kind: event.StreamLag, Messages: lag})
			reported = lag
		}
	}
}
