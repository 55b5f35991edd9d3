package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/message"
)

var (
	errWriterClosed  = errors.New("the queue's writer is closed")
	errWriterAborted = errors.New("the queue's writer was aborted")
)

// QueueOptions tunes one [QueueWriter].
type QueueOptions struct {
	// FirstSequence is the first segment's number, if it is free. The least is 1.
	FirstSequence int
	// Throttle makes Append wait for storage once a few segments are spooled.
	// Without it the spool grows, so that slow storage never lengthens a hold.
	Throttle bool
	// OnStored is called with each segment once it is durable, in order, from
	// another goroutine. An error fails the writer.
	OnStored func(Segment) error
}

// QueueWriter turns one queue's records into stored segments. Its work is a
// pipeline: Append fills blocks, any core compresses them, one goroutine
// encrypts, hashes and spools them in order, and another uploads.
//
// The caller must end it with Close or Abort.
type QueueWriter struct {
	draft   *Draft
	framer  framer
	failed  <-chan struct{}
	cause   func() error
	fail    context.CancelCauseFunc
	slots   chan struct{}
	blocks  chan *block
	uploads *uploader
	running sync.WaitGroup

	// mu is only ever contended by the timer and by Abort.
	mu      sync.Mutex
	open    *summary
	timer   *time.Timer
	filling *block
	head    []byte
	closed  bool

	outcome func() error
}

// NewQueueWriter starts the segments of one queue. Ending ctx fails the writer.
func (d *Draft) NewQueueWriter(ctx context.Context, vhost, name string, options QueueOptions) *QueueWriter {
	ctx, fail := context.WithCancelCause(ctx)
	slots := d.heldSlots
	if options.Throttle {
		slots = d.throttledSlots
	}
	w := &QueueWriter{
		draft:   d,
		failed:  ctx.Done(),
		cause:   func() error { return context.Cause(ctx) },
		fail:    fail,
		slots:   slots,
		blocks:  make(chan *block, cap(slots)),
		uploads: newUploader(d, queueFolder(vhost, name), options),
	}
	if d.err != nil {
		fail(d.err)
	} else {
		w.framer = d.compressor.newFramer()
	}
	w.outcome = sync.OnceValue(w.drain)
	w.running.Go(func() { w.spoolBlocks(&spooler{draft: d, mayWait: options.Throttle}) })
	w.running.Go(func() { w.uploads.run(ctx, fail) })
	return w
}

// Append copies r into the open segment. After a failure, here or further down
// the pipeline, it keeps returning that error.
func (w *QueueWriter) Append(r *message.Message) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.hasFailed() {
		return cmp.Or(w.cause(), errWriterClosed)
	}

	var err error
	if w.head, err = appendHead(w.head[:0], r); err != nil {
		w.fail(fmt.Errorf("store a message: %w", err))
		return w.cause()
	}
	size, limit := int64(len(w.head)+len(r.Body)), w.draft.options.MaxBytes
	if w.open != nil && w.open.segment.UncompressedBytes+size > limit {
		w.endSegment()
	}
	if w.open == nil && !w.startSegment() {
		return w.cause()
	}
	w.write(w.head)
	w.write(r.Body)
	w.open.add(r, size)
	if w.open.segment.UncompressedBytes >= limit {
		w.endSegment()
	}
	return nil
}

// Failed is closed once the writer has failed or ended. Close gives the cause.
func (w *QueueWriter) Failed() <-chan struct{} { return w.failed }

// Close stores what remains and returns the segments in order. With an error
// they are those stored before it: an unbroken start of the queue.
func (w *QueueWriter) Close() ([]Segment, error) {
	err := w.outcome()
	return w.uploads.stored, err
}

// Abort drops whatever is not yet stored. After Close it does nothing, so it
// may be deferred.
func (w *QueueWriter) Abort() {
	w.fail(errWriterAborted)
	_ = w.outcome()
}

func (w *QueueWriter) drain() error {
	w.mu.Lock()
	w.endSegment()
	w.closed = true
	close(w.blocks)
	w.mu.Unlock()

	w.running.Wait()
	defer w.fail(errWriterClosed)
	return w.cause()
}

func (w *QueueWriter) hasFailed() bool {
	select {
	case <-w.failed:
		return true
	default:
		return false
	}
}

// startSegment returns false if the writer failed while it waited for room.
func (w *QueueWriter) startSegment() bool {
	if !w.uploads.waitForRoom(w.failed) {
		return false
	}
	segment := new(summary)
	w.open, w.filling = segment, newBlock()
	w.timer = time.AfterFunc(w.draft.options.MaxInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.open == segment {
			w.endSegment()
		}
	})
	return true
}

func (w *QueueWriter) endSegment() {
	if w.open == nil {
		return
	}
	w.timer.Stop()
	w.filling.ends = w.open
	w.submit(w.filling)
	w.open, w.filling = nil, nil
}

// write lets a record span blocks, so that no buffer grows with a message. A
// full block waits for the next byte: a segment's last is then never empty.
func (w *QueueWriter) write(p []byte) {
	for len(p) > 0 {
		if len(w.filling.records) == blockBytes {
			w.submit(w.filling)
			w.filling = newBlock()
		}
		n := min(len(p), blockBytes-len(w.filling.records))
		w.filling.records = append(w.filling.records, p[:n]...)
		p = p[n:]
	}
}

// submit waits for a core or the local disk, never for storage.
func (w *QueueWriter) submit(b *block) {
	w.slots <- struct{}{}
	b.startCompressing(&w.draft.compressors, w.framer)
	w.blocks <- b
}

// spoolBlocks takes every submitted block, also after a failure, because their
// slots are shared with other queues.
func (w *QueueWriter) spoolBlocks(spooler *spooler) {
	defer w.uploads.finish()
	defer spooler.discard()

	for b := range w.blocks {
		b.compressing.Wait()
		if !w.hasFailed() {
			if segment, err := spooler.add(b); err != nil {
				w.fail(err)
			} else if segment != nil {
				w.uploads.add(segment)
			}
		}
		b.recycle()
		<-w.slots
	}
}
