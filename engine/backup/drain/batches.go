package drain

import (
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// batch is consecutive windows of messages, which are committed and acknowledged together.
type batch struct {
	windows int
	// through is its last delivery, and records how many the writer had been given by then.
	through uint64
	records int64
	// returns is the highest delivery count.
	returns int64
	// last is [manifest.InFlight.Last].
	last bool
	// cutOff is the error that ended the channel's deliveries after this batch.
	cutOff error
}

// then returns the batch with the next one added.
func (b batch) then(next batch) batch {
	if next.windows == 0 {
		return b
	}
	next.windows += b.windows
	next.returns = max(next.returns, b.returns)
	return next
}

// batches pairs the batches that were taken with the segments that were stored, and bounds the windows in flight.
type batches struct {
	// changed wakes the goroutine that commits.
	changed wait.Signal
	// room has an element for each window in flight.
	room chan struct{}

	mu       sync.Mutex
	waiting  []batch
	segments []manifest.Segment
	// stored and taken count the records of all segments, and of those that takeStored has returned.
	stored, taken int64
	removed       uint64
	closed        bool
}

func newBatches() *batches {
	return &batches{changed: wait.NewSignal(), room: make(chan struct{}, windowsInFlight)}
}

// awaitRoom reserves one window.
func (b *batches) awaitRoom(ctx context.Context, ch consumer) error {
	select {
	case b.room <- struct{}{}:
		return nil
	case <-ch.Done():
		return ch.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// release frees the room of a batch that is in a manifest.
func (b *batches) release(done batch) {
	b.change(func() { b.removed = done.through })
	for range done.windows {
		<-b.room
	}
}

func (b *batches) removedThrough() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.removed
}

// add ignores an empty batch.
func (b *batches) add(taken batch) {
	if taken.windows > 0 {
		b.change(func() { b.waiting = append(b.waiting, taken) })
	}
}

func (b *batches) addSegment(stored manifest.Segment) error {
	b.change(func() { b.segments, b.stored = append(b.segments, stored), b.stored+stored.RecordCount })
	return nil
}

// close says that no batch will be added.
func (b *batches) close() { b.change(func() { b.closed = true }) }

func (b *batches) change(apply func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	apply()
	b.changed.Send()
}

// takeStored returns all the waiting batches whose segments are stored, as one, with those segments.
func (b *batches) takeStored() (joined batch, segments []manifest.Segment, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		return joined, nil, b.closed
	}
	for len(b.waiting) > 0 && b.waiting[0].records <= b.stored {
		joined, b.waiting = joined.then(b.waiting[0]), b.waiting[1:]
	}
	for b.taken < joined.records {
		b.taken += b.segments[0].RecordCount
		segments, b.segments = append(segments, b.segments[0]), b.segments[1:]
	}
	return joined, segments, false
}
