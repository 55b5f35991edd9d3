// Package journal records every message that arrives in some queues. It consumes each queue's companion
// into shared segments, and says for each queue up to when the record is whole, and where it has gaps.
package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// stopTimeout bounds the last commit. What it does not store is still in the companions.
	stopTimeout = 20 * time.Second
	// catchUpTimeout keeps a companion that is long, or cannot be read, from holding up the capture of the queues.
	catchUpTimeout = 10 * time.Second
)

var errStopTimeout = errors.New("storage did not answer in time. The messages are still in the broker, and the job stores them when it is started again")

// Config is what recording one cycle needs.
type Config struct {
	Pace      Pace
	Broker    *discover.Broker
	Keeper    *companion.Keeper
	Protocols *discover.Protocols
	Draft     *archive.Draft
	Manifest  Manifest
	Observer  event.Observer
	Warnings  *capture.Warnings
	// Earlier is the journal that this one continues, or nil. See [NextCycle].
	Earlier *manifest.Journal
	// SaveDefinitions stores the present definitions, if they have changed.
	SaveDefinitions func(context.Context) error
}

// NextCycle returns the journal with which a cycle begins, given the previous cycle's, which may be nil.
func NextCycle(previous *manifest.Journal) *manifest.Journal {
	if previous == nil {
		return nil
	}
	next := &manifest.Journal{}
	for _, q := range previous.Queues {
		// A deleted queue that is in its second cycle has had the time to be read to its end.
		if !q.Deleted || q.Covered.First < q.Covered.Last {
			q.Covered.First, q.MessageCount, q.Gaps = q.Covered.Last, 0, nil
			next.Queues = append(next.Queues, q)
		}
	}
	return next
}

// Recorder is the journal of one cycle, while it is being written.
type Recorder struct {
	committer *committer
	roster    *roster
	stop      chan struct{}
	// alive ends when the recorder fails or has stopped. It outlasts the job's context, for the last commit.
	alive   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	err     error
}

// Start returns once every queue has its companion, and a running manifest says so. The caller must call Stop.
func Start(ctx context.Context, c Config) (*Recorder, error) {
	c.Pace = c.Pace.withDefaults()
	a := &appender{due: wait.NewSignal()}
	r := &Recorder{stop: make(chan struct{})}
	r.alive, r.end = context.WithCancelCause(context.WithoutCancel(ctx))
	reading := &readers{
		broker: c.Broker, appender: a, pace: c.Pace,
		pool: c.Broker.Client.NewConsumerPool(consumersPerConnection), inspections: semaphore.NewWeighted(concurrentInspections),
	}
	r.committer = &committer{
		appender: a, readers: reading, draft: c.Draft, manifest: c.Manifest, pace: c.Pace, observer: c.Observer, stored: &manifest.Journal{}, nextSequence: 1,
	}
	if c.Earlier != nil && len(c.Earlier.Segments) > 0 {
		r.committer.stored.Segments = c.Earlier.Segments
		r.committer.nextSequence = c.Earlier.Segments[len(c.Earlier.Segments)-1].Sequence + 1
	}
	a.writer = r.committer.newWriter(r.alive)

	queues, err := newRoster(c, a)
	if err == nil {
		err = queues.begin(ctx)
	}
	if err == nil {
		interrupt := context.AfterFunc(ctx, func() { r.end(context.Cause(ctx)) })
		_, err = r.committer.commit(r.alive, r.committer.newWriter(r.alive))
		if !interrupt() {
			err = cmp.Or(err, context.Cause(ctx))
		}
	}
	if err != nil {
		r.end(err)
		a.writer.Abort()
		return nil, err
	}
	r.roster = queues
	c.Observer.Log().Info("journaling until stopped", "queues", len(a.queues))

	measures := &measurer{client: c.Broker.Client.Management, appender: a, pace: c.Pace, log: c.Observer.Log()}
	r.running.Go(func() { r.end(queues.keep(r.alive, reading, measures)) })
	r.running.Go(func() {
		r.err = r.committer.run(r.alive, r.stop)
		r.end(r.err)
	})
	return r, nil
}

// CatchUp waits a while for the moment from which a snapshot and the journal have every message between them.
func (r *Recorder) CatchUp(ctx context.Context) error {
	a, pace := r.committer.appender, r.committer.pace
	// What reaches a queue while its counters settle may turn out to be in doubt, so the snapshot must have it.
	if r.anyQueue((*queue).isSettling) {
		r.committer.observer.Log().Info("the journal is recording. The queues are captured once the broker's counters have settled, in about 15 seconds")
	}
	if err := r.awaitNone(ctx, pace.SettleWithin, (*queue).isSettling); err != nil {
		return err
	}
	a.locked(func() {
		for _, q := range a.queues {
			q.state.Opening = false // Any doubt that remains becomes a gap.
		}
	})
	// A restore can tell that a message is in both a snapshot and the journal only by those that were journaled before the snapshot began.
	began := a.clock.now()
	return r.awaitNone(ctx, catchUpTimeout, func(q *queue) bool { return q.companion != "" && q.state.ReadTo < began })
}

func (r *Recorder) awaitNone(ctx context.Context, timeout time.Duration, is func(*queue) bool) error {
	_, err := wait.Until(ctx, timeout, r.committer.pace.ProbeEvery/4, func() (bool, error) { return !r.anyQueue(is), nil })
	return err
}

func (r *Recorder) anyQueue(is func(*queue) bool) (found bool) {
	a := r.committer.appender
	a.locked(func() { found = slices.ContainsFunc(a.queues, is) })
	return found
}

// Context ends if the recorder cannot go on. Stop returns the cause.
func (r *Recorder) Context() context.Context { return r.alive }

// Stop stores what has been read, in the running manifest.
func (r *Recorder) Stop() error {
	close(r.stop)
	defer time.AfterFunc(stopTimeout, func() { r.end(errStopTimeout) }).Stop()
	r.running.Wait()
	c := r.committer
	c.readers.pool.Close()
	if c.appender.writer != nil {
		c.appender.writer.Abort()
	}
	if r.err != nil {
		return context.Cause(r.alive)
	}
	r.roster.saveLastDefinitions(context.WithoutCancel(r.alive))
	return nil
}
