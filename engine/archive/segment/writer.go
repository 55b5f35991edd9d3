package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
)

var (
	errWriterClosed  = errors.New("the queue's writer is closed")
	errWriterAborted = errors.New("the queue's writer was aborted")
)

// WriterOptions tunes one [Writer].
type WriterOptions struct {
	// FirstSequence is the first segment's number, if it is free. The least is 1.
	FirstSequence int
	// Throttle makes Append wait for storage once a few segments are spooled.
	// Without it the spool grows, so that slow storage never keeps messages hidden for longer.
	Throttle bool
	// OnStored is called with each segment once it is durable, in order, from
	// another goroutine. An error fails the writer. The writer then keeps no list of its own.
	OnStored func(manifest.Segment) error
	// Retry, if set, makes each upload, and may repeat it. Calls may overlap.
	Retry func(ctx context.Context, upload func() error) error
}

// Writer turns one queue's records into stored segments. Its work is a
// pipeline: Append fills blocks, any core compresses them, one goroutine
// encrypts, hashes and spools them in order, and another uploads.
//
// The caller must end it with Close or Abort.
type Writer struct {
	maxBytes    int64
	maxInterval time.Duration
	compress    compressFunc
	workers     *workerPool

	// ctx ends with the first failure as its cause.
	ctx     context.Context
	fail    context.CancelCauseFunc
	slots   chan struct{}
	blocks  chan *block
	uploads *uploader
	running sync.WaitGroup

	// Only the timer and Abort compete with Append for mu.
	mu      sync.Mutex
	open    *Summary
	timer   *time.Timer
	filling *block
	head    []byte
	closed  bool

	// finish drains the pipeline once, and returns the first failure.
	finish func() error
}

// Append copies r into the open segment. After a failure, here or further down
// the pipeline, it keeps returning that error.
func (w *Writer) Append(r *message.Message) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.ctx.Err() != nil {
		return cmp.Or(context.Cause(w.ctx), errWriterClosed)
	}

	var err error
	if w.head, err = appendHead(w.head[:0], r); err != nil {
		w.fail(fmt.Errorf("store a message: %w", err))
		return context.Cause(w.ctx)
	}
	size := int64(len(w.head) + len(r.Body))
	if w.open != nil && w.open.segment.UncompressedBytes+size > w.maxBytes {
		w.endSegment()
	}
	if w.open == nil && !w.startSegment() {
		return context.Cause(w.ctx)
	}
	w.write(w.head)
	w.write(r.Body)
	w.open.add(r, size)
	if w.open.segment.UncompressedBytes >= w.maxBytes {
		w.endSegment()
	}
	return nil
}

// EndSegment has the open segment stored now, however small it is.
func (w *Writer) EndSegment() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endSegment()
}

// Failed is closed once the writer has failed or ended. Close gives the cause.
func (w *Writer) Failed() <-chan struct{} { return w.ctx.Done() }

// Close stores what remains and returns the segments in order, unless OnStored took them.
// With an error they are those stored before it: the start of the queue, without gaps.
func (w *Writer) Close() ([]manifest.Segment, error) {
	err := w.finish()
	return w.uploads.stored, err
}

// Abort drops whatever is not yet stored. After Close it does nothing, so it
// may be deferred.
func (w *Writer) Abort() {
	w.fail(errWriterAborted)
	_ = w.finish()
}

func (w *Writer) drain() error {
	w.mu.Lock()
	w.endSegment()
	w.closed = true
	close(w.blocks)
	w.mu.Unlock()

	w.running.Wait()
	defer w.fail(errWriterClosed)
	return context.Cause(w.ctx)
}

// startSegment returns false if the writer failed while it waited for room.
func (w *Writer) startSegment() bool {
	if w.uploads.room != nil {
		select {
		case w.uploads.room <- struct{}{}:
		case <-w.ctx.Done():
			return false
		}
	}
	segment := NewSummary()
	w.open, w.filling = segment, newBlock()
	w.timer = time.AfterFunc(w.maxInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.open == segment {
			w.endSegment()
		}
	})
	return true
}

func (w *Writer) endSegment() {
	if w.open == nil {
		return
	}
	w.timer.Stop()
	w.filling.ends = w.open
	w.submit(w.filling)
	w.open, w.filling = nil, nil
}

// write lets a record span blocks, so that no buffer grows with a message. A full
// block is submitted only at the next byte, so that a segment's last block is never empty.
func (w *Writer) write(p []byte) {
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
func (w *Writer) submit(b *block) {
	w.slots <- struct{}{}
	b.startCompressing(w.workers, w.compress)
	w.blocks <- b
}

// spoolBlocks takes every submitted block, also after a failure, because their
// slots are shared with other queues.
func (w *Writer) spoolBlocks(encoder *encoder) {
	defer close(w.uploads.wake)
	defer encoder.discard()

	for b := range w.blocks {
		b.compressing.Wait()
		if w.ctx.Err() == nil {
			if segment, err := encoder.add(b); err != nil {
				w.fail(err)
			} else if segment != nil {
				w.uploads.add(segment)
			}
		}
		b.recycle()
		<-w.slots
	}
}
