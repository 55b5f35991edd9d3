package journal

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// Manifest is the cycle's running manifest.
type Manifest interface {
	// SetJournal returns when a manifest with this journal is durable.
	SetJournal(ctx context.Context, journal *manifest.Journal) error
	// AwaitTurn waits until the manifest may be written again.
	AwaitTurn(ctx context.Context) error
}

// committer stores what has been appended, and only then acknowledges it.
type committer struct {
	appender *appender
	readers  *readers
	draft    *archive.Draft
	manifest Manifest
	pace     Pace
	observer event.Observer

	// stored is the journal of the last manifest.
	stored *manifest.Journal
	// nextSequence follows the number of the last stored segment.
	nextSequence int
}

// receipt is what a commit may acknowledge of one queue.
type receipt struct {
	queue *queue
	// through is the number of a message, and added how many are new in the commit.
	through, added int64
	waiting        int64
}

// run commits at the recorder's pace until stop is closed, and then once more.
func (c *committer) run(ctx context.Context, stop <-chan struct{}) error {
	for began := time.Now(); ; {
		select {
		case <-stop:
			return c.finish(ctx)
		case <-c.appender.due:
		case <-time.After(time.Until(began.Add(c.pace.CommitEvery))):
		}
		if err := c.manifest.AwaitTurn(ctx); err != nil {
			return err
		}
		began = time.Now()
		if _, err := c.commit(ctx, c.newWriter(ctx)); err != nil {
			return err
		}
	}
}

// newWriter assumes that the present writer makes one segment. If it makes more, the new one skips the taken numbers.
func (c *committer) newWriter(ctx context.Context) *segment.Writer {
	next := c.nextSequence
	c.appender.locked(func() {
		if c.appender.records > 0 {
			next++
		}
	})
	return c.draft.NewJournalWriter(ctx, segment.WriterOptions{FirstSequence: next, Throttle: true})
}

// commit makes next the writer for later records.
func (c *committer) commit(ctx context.Context, next *segment.Writer) ([]receipt, error) {
	writer, entries, receipts := c.cut(next)
	resume := c.pauseIfStalled()
	segments, err := writer.Close()
	journal := &manifest.Journal{Queues: entries, Segments: append(c.stored.Segments, segments...)}
	if err == nil {
		err = c.manifest.SetJournal(ctx, journal)
	}
	resume()
	if err != nil {
		return nil, fmt.Errorf("store the journal: %w", err)
	}
	if c.stored = journal; len(segments) > 0 {
		c.nextSequence = segments[len(segments)-1].Sequence + 1
	}
	for i, r := range receipts {
		c.acknowledge(ctx, r.queue, r.through)
		r.report(entries[i])
	}
	return receipts, nil
}

func (r receipt) report(entry manifest.JournaledQueue) {
	events := r.queue.events
	if !entry.Deleted || r.added > 0 {
		events.Emit(event.Event{Kind: event.Journaled, Messages: r.added, Time: entry.Covered.Last})
		events.Emit(event.Event{Kind: event.JournalLag, Messages: r.waiting})
	}
	if entry.Deleted {
		events.Emit(event.Event{Kind: event.JournalEnded})
	}
}

// cut ends the commit's records, and describes the queues as of that moment.
func (c *committer) cut(next *segment.Writer) (writer *segment.Writer, entries []manifest.JournaledQueue, receipts []receipt) {
	a := c.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	writer, a.writer, a.records, a.bytes = a.writer, next, 0, 0
	now, busy := a.clock.now(), 0
	for _, q := range a.queues {
		if q.session != nil && q.session.pressed {
			busy++
		}
	}
	entries = make([]manifest.JournaledQueue, 0, len(a.queues))
	for _, q := range a.queues {
		s, t := q.session, &q.state.Tail
		added := t.Last.Number - q.committed
		if added == 0 && q.mustLetGo(now, c.pace.probeInterval(len(a.queues))) {
			t.Heads = nil
		}
		if s != nil && !s.leaving {
			s.nextWindow, s.pressed = s.betterWindow(busy), false
		}
		receipts = append(receipts, receipt{queue: q, through: t.holdLast(), added: added, waiting: q.waiting})
		entries, q.committed = append(entries, q.describe(now)), t.Last.Number
	}
	return writer, entries, receipts
}

// pauseIfStalled stops the reading if storage takes too long. Messages that are
// delivered and not acknowledged cost the broker memory, and no limit of the companion bounds them.
func (c *committer) pauseIfStalled() (resume func()) {
	paused := make(chan struct{})
	timer := time.AfterFunc(c.pace.StallAfter, func() {
		c.observer.Log().Warn("storage does not answer. The journal's messages wait in the broker until it does")
		c.readers.paused.Store(true)
		close(paused)
		c.readers.pool.Close()
	})
	return func() {
		if !timer.Stop() {
			<-paused
			c.readers.paused.Store(false)
		}
	}
}

// acknowledge returns the session that took the acknowledgement, or nil. A
// failure needs no handling: the messages come again, and are recognised.
func (c *committer) acknowledge(ctx context.Context, q *queue, through int64) (s *session) {
	var tag int64
	c.appender.locked(func() {
		if s = q.session; s != nil {
			tag = s.tagThrough(through)
		}
	})
	if tag == 0 || s.consumer.use(func(c consumer) error { return c.Ack(ctx, uint64(tag)) }) != nil {
		return nil
	}
	c.appender.locked(func() { s.acknowledged = tag })
	return s
}

// finish makes the last commit, and leaves no stored message in a companion that can be reached.
func (c *committer) finish(ctx context.Context) error {
	receipts, err := c.commit(ctx, nil)
	if err != nil {
		return err
	}
	const closeTimeout = 2 * time.Second
	closing, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	var group sync.WaitGroup
	for _, r := range receipts {
		group.Go(func() {
			if s := c.acknowledge(closing, r.queue, r.queue.committed); s != nil {
				if _, err := s.consumer.inspect(closing); err == nil { // The broker has had the acknowledgement.
					c.appender.locked(func() { r.queue.state.Tail.Heads = nil })
				}
			}
		})
	}
	group.Wait()
	journal := &manifest.Journal{Queues: slices.Clone(c.stored.Queues), Segments: c.stored.Segments}
	c.appender.locked(func() {
		for i, r := range receipts {
			journal.Queues[i] = r.queue.describe(c.appender.clock.now())
		}
	})
	return c.manifest.SetJournal(ctx, journal)
}
