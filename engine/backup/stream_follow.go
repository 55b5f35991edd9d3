package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// Some object stores take one write a second to the same key.
	manifestInterval = time.Second
	// A long manifest is rewritten less often, which keeps that under 1 MB a second.
	manifestIntervalPerSegment = time.Millisecond
	// lastReadTimeout is within the time that supervisors leave before they kill.
	lastReadTimeout = 20 * time.Second
)

var errStoppedEarly = reason.StoppedEarly.Because("the backup was stopped before it had caught up with the stream")

// following is one cycle of a continuous backup. Its running manifest is its
// checkpoint, so that any machine can restore or resume it after a kill.
type following struct {
	*run

	pace      Pace
	followers errgroup.Group
	// stop ends every read.
	stop context.CancelFunc
	// catchingUp applies max_concurrent_queues; streams that have caught up cost little.
	catchingUp *semaphore.Weighted
	changed    wait.Signal

	// moving is held while a stream passes between captures and the run's entries.
	moving   sync.Mutex
	captures map[string]*streamCapture
}

func isStream(q queue) bool { return q.Type == config.Stream }

// captureAndFollow captures queues once, then follows streams until the cycle
// is over or ctx ends, which is its normal end.
func (r *run) captureAndFollow(ctx context.Context, queues []queue) error {
	earlier, err := r.resumeCycle(ctx)
	if err != nil {
		return err
	}
	f := &following{
		run: r, pace: r.options.Pace.withDefaults(), captures: map[string]*streamCapture{},
		catchingUp: semaphore.NewWeighted(int64(r.job.Backup.MaxConcurrentQueues)), changed: wait.NewSignal(),
	}
	queues = append(queues, r.unlistedStreams(slices.Collect(maps.Values(earlier)), queues)...)
	var uncaptured []queue
	for _, q := range queues {
		entry, found := earlier[q.key()]
		switch resumes := isStream(q) && entry.QueueType == config.Stream && !isGone(entry); {
		case found && !resumes && entry.Status != manifest.Unread && entry.Status != manifest.Skipped:
			r.locks.leave(q)
			continue
		case !isStream(q):
			uncaptured = append(uncaptured, q)
		case entry.Protocol == manifest.OverStream && r.streamProtocolOff():
			return fmt.Errorf("backup %q began over the stream protocol; unset backup.stream_enabled to resume it", r.job.BackupID)
		default:
			f.enlist(q, entry)
		}
		delete(earlier, q.key())
	}
	// What is left was captured once, or is a stream whose name a queue has taken.
	for _, entry := range earlier {
		if entry.QueueType == config.Stream && !isGone(entry) {
			entry = markDeleted(entry)
		}
		r.entries = append(r.entries, entry)
	}
	if err := r.captureAll(ctx, uncaptured); err != nil {
		return err
	}
	if len(f.captures) == 0 && !r.cycle.continues {
		r.warn("backup.stop_at_current_depth is false, but no stream is selected, so there is nothing to follow")
		return nil
	}
	return f.followAll(ctx, queues)
}

func (f *following) followAll(ctx context.Context, listed []queue) error {
	// What has been read is still stored after the stop.
	storing := context.WithoutCancel(ctx)
	if _, err := f.draft.Commit(ctx, f.runningManifest()); err != nil {
		return err
	}
	f.observer.Log().Info("following streams until stopped", "streams", len(f.captures))
	reading, stop := context.WithCancel(ctx)
	defer stop()
	f.stop = stop

	f.moving.Lock()
	for _, c := range f.captures {
		f.start(reading, c)
	}
	f.moving.Unlock()
	var manifests errgroup.Group
	ended := make(chan struct{})
	manifests.Go(func() error { return f.stopOn(f.keepManifest(storing, ended)) })

	over, err := f.watch(reading, listed)
	stop()
	err = errors.Join(err, f.followers.Wait())
	close(ended)
	if err = errors.Join(err, manifests.Wait()); err != nil {
		// The job can resume, so the manifest stays running, with all that was stored.
		_, _ = f.draft.Commit(storing, f.runningManifest()) // The first failure is the one to report.
		return fmt.Errorf("%w; run the job again to resume", err)
	}
	if over && ctx.Err() == nil {
		f.continuedAs = catalog.NextCycle(f.job.BackupID)
	}
	return nil
}

func (f *following) stopOn(err error) error {
	if err != nil {
		f.stop()
	}
	return err
}

// enlist puts a stream in the running manifest, in place of any entry of that name.
func (f *following) enlist(q queue, earlier manifest.Queue) *streamCapture {
	c := f.newStreamCapture(q, earlier)
	f.moving.Lock()
	defer f.moving.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.entries = slices.DeleteFunc(f.entries, func(entry manifest.Queue) bool { return entry.Vhost == q.Vhost && entry.Name == q.Name })
	f.captures[q.key()] = c
	return c
}

func (f *following) isFollowed(q queue) bool {
	f.moving.Lock()
	defer f.moving.Unlock()
	return f.captures[q.key()] != nil
}

func (f *following) start(reading context.Context, c *streamCapture) {
	f.followers.Go(func() error {
		entry, err := f.follow(reading, c)
		if err != nil && !errors.Is(err, errTooShallow) {
			return f.stopOn(fmt.Errorf("back up stream %q in vhost %q: %w", c.queue.Name, c.queue.Vhost, err))
		}
		f.moving.Lock()
		defer f.moving.Unlock()
		delete(f.captures, c.queue.key())
		if err == nil {
			if reading.Err() == nil {
				c.queue.events.Log().Warn("the stream is no longer followed", "reason", entry.Reason)
			}
			f.record(c.queue, entry)
			f.changed.Send()
		}
		return nil
	})
}

func (f *following) follow(reading context.Context, c *streamCapture) (manifest.Queue, error) {
	storing := context.WithoutCancel(reading)
	ctx, release := c.start(reading, storing, func(context.Context) error {
		f.changed.Send()
		return nil
	})
	defer release()

	err := c.catchUp(ctx, func() error {
		// A stream that is down gives up its turn between tries.
		if err := f.catchingUp.Acquire(ctx, 1); err != nil {
			return err
		}
		defer f.catchingUp.Release(1)
		return c.read(ctx, false)
	})
	switch {
	case err == nil:
		f.changed.Send()
		if err = c.persist(ctx, func() error { return c.read(ctx, true) }); wait.EndedBy(reading, err) {
			err = c.readLast(storing)
		}
	case wait.EndedBy(reading, err):
		err = errStoppedEarly
	}
	return c.conclude(ctx, err)
}

// readLast takes what the stream had at the stop. A follower may be behind, or
// in an outage, so only this shows that the backup is complete.
func (c *streamCapture) readLast(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lastReadTimeout, errStoppedEarly)
	defer cancel()
	err := c.readToEnd(ctx, time.Now())
	if c.mayPass(err) {
		return reason.StoppedEarly.Because("%v, which was out of reach: %v; take another backup once it is back", errStoppedEarly, err)
	}
	return err
}

func (f *following) keepManifest(ctx context.Context, ended <-chan struct{}) error {
	for {
		select {
		case <-ended:
			return nil
		case <-f.changed:
		}
		manifest := f.runningManifest()
		if _, err := f.draft.Commit(ctx, manifest); err != nil {
			return err
		}
		select {
		case <-ended:
			return nil
		case <-time.After(max(manifestInterval, time.Duration(countSegments(manifest))*manifestIntervalPerSegment)):
		}
	}
}

func (f *following) runningManifest() *manifest.Manifest {
	f.moving.Lock()
	defer f.moving.Unlock()
	m := f.manifest()
	m.Status, m.CompletedAt = manifest.Running, 0
	for _, c := range f.captures {
		// The segments of one that is short of min_messages may yet be deleted.
		if entry := c.snapshot(); entry.RecordCount() >= f.job.Source.Queues.MinMessages {
			m.Queues = append(m.Queues, entry)
		}
	}
	return m
}
