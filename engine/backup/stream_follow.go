package backup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// Some object stores take one write a second to the same key.
	manifestInterval = time.Second
	// offsetsTimeout bounds the refresh of consumers' offsets, which an outage must not hold up.
	offsetsTimeout = 3 * time.Second

	errStoppedEarly = refusal("the backup was stopped before it had caught up with the stream")
)

// following is a continuous backup. Its running manifest is its checkpoint, so
// that any machine can restore or resume it after a kill.
type following struct {
	*run

	captures []*streamCapture
	// catchingUp applies max_concurrent_queues; streams that have caught up cost little.
	catchingUp *semaphore.Weighted
	changed    chan struct{}
	// dropped holds the captures that min_messages has left out.
	dropped sync.Map
}

func isStream(q queue) bool { return q.Type == config.Stream }

// captureAndFollow captures queues once, then follows streams until ctx ends,
// which is its normal end.
func (r *run) captureAndFollow(ctx context.Context, queues []queue) error {
	earlier, err := r.runningEntries(ctx)
	if err != nil {
		return err
	}
	f := &following{run: r, catchingUp: semaphore.NewWeighted(int64(r.job.Backup.MaxConcurrentQueues)), changed: make(chan struct{}, 1)}
	var uncaptured []queue
	for _, q := range queues {
		switch entry, found := earlier[q.key()]; {
		case isStream(q) && entry.Protocol == archive.OverStream && r.streamProtocolOff():
			return fmt.Errorf("backup %q began over the stream protocol; unset backup.stream_enabled to resume it", r.job.BackupID)
		case isStream(q) && (!found || entry.QueueType == config.Stream):
			f.captures = append(f.captures, r.newStreamCapture(q, entry))
		case found && entry.Status != archive.Unread:
			r.locks.leave(q)
			continue
		default:
			uncaptured = append(uncaptured, q)
		}
		delete(earlier, q.key())
	}
	// What is left was captured once, or is no longer on the broker.
	for _, entry := range earlier {
		r.entries = append(r.entries, entry)
	}
	if err := r.captureAll(ctx, uncaptured); err != nil {
		return err
	}
	if len(f.captures) == 0 {
		r.warn("backup.stop_at_current_depth is false, but no stream is selected, so there is nothing to follow")
		return nil
	}
	return f.followAll(ctx)
}

// runningEntries returns the queues of the manifest that an earlier run left.
func (r *run) runningEntries(ctx context.Context) (map[string]archive.Queue, error) {
	entries := map[string]archive.Queue{}
	stored, err := r.backups.Open(ctx, archive.Ref{ID: r.job.BackupID})
	switch {
	case errors.Is(err, archive.ErrNotFound), errors.Is(err, archive.ErrUnfinished):
		return entries, nil
	case err != nil:
		return nil, err
	case stored.Manifest.SourceCluster != r.cluster:
		return nil, idTaken(r.job, fmt.Sprintf("by a continuous backup of cluster %q", stored.Manifest.SourceCluster))
	}
	r.progress.started = time.UnixMilli(stored.Manifest.CreatedAt)
	for _, warning := range stored.Manifest.Warnings {
		r.warnings.add(warning)
	}
	for _, entry := range stored.Manifest.Queues {
		entries[archive.QueueKey(entry.Vhost, entry.Name)] = entry
	}
	return entries, nil
}

func (f *following) followAll(ctx context.Context) error {
	if err := f.commitRunning(ctx); err != nil {
		return err
	}
	f.observer.Log().Info("following streams until stopped", "streams", len(f.captures))
	// What has been read is still stored after the stop.
	storing := context.WithoutCancel(ctx)
	reading, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	var followers, manifests errgroup.Group
	for _, c := range f.captures {
		followers.Go(func() error { return failing(fail, f.follow(reading, storing, c)) })
	}
	ended := make(chan struct{})
	manifests.Go(func() error { return failing(fail, f.keepManifest(storing, ended)) })
	err := followers.Wait()
	close(ended)
	if err = errors.Join(err, manifests.Wait()); err != nil {
		// The job can resume, so the manifest stays running, with all that was stored.
		_ = f.commitRunning(storing) // The first failure is the one to report.
	}
	return err
}

func failing(fail context.CancelCauseFunc, err error) error {
	if err != nil {
		fail(err)
	}
	return err
}

func (f *following) follow(reading, storing context.Context, c *streamCapture) error {
	ctx, release := c.start(reading, storing, func(ctx context.Context) error {
		c.refreshOffsets(ctx)
		f.announce()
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
		f.announce()
		if err = c.persist(ctx, func() error { return c.read(ctx, true) }); reading.Err() != nil {
			err = nil
			c.refreshOffsets(storing)
		}
	case reading.Err() != nil:
		err = errStoppedEarly
	}

	entry, err := c.conclude(ctx, err)
	switch {
	case err == nil:
		f.record(c.queue, entry)
	case errors.Is(err, errTooShallow):
		f.dropped.Store(c, true)
	default:
		return fmt.Errorf("back up stream %q in vhost %q: %w", c.queue.Name, c.queue.Vhost, err)
	}
	f.announce()
	return nil
}

// refreshOffsets may fail: older offsets only make consumers read some messages again.
func (c *streamCapture) refreshOffsets(ctx context.Context) {
	if len(c.job.Backup.StreamConsumers) == 0 || c.snapshot().Protocol != archive.OverStream {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, offsetsTimeout)
	defer cancel()
	if _, err := c.refreshStatus(ctx); err != nil {
		c.queue.events.Log().Debug("keeping the consumers' earlier offsets", "cause", err)
	}
}

func (f *following) announce() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *following) keepManifest(ctx context.Context, ended <-chan struct{}) error {
	for {
		select {
		case <-ended:
			return nil
		case <-f.changed:
		}
		if err := f.commitRunning(ctx); err != nil {
			return err
		}
		select {
		case <-ended:
			return nil
		case <-time.After(manifestInterval):
		}
	}
}

func (f *following) commitRunning(ctx context.Context) error {
	manifest := f.manifest()
	manifest.Status, manifest.CompletedAt = archive.Running, 0
	concluded := map[string]bool{}
	for _, entry := range manifest.Queues {
		concluded[archive.QueueKey(entry.Vhost, entry.Name)] = true
	}
	for _, c := range f.captures {
		if _, dropped := f.dropped.Load(c); !dropped && !concluded[c.queue.key()] {
			manifest.Queues = append(manifest.Queues, c.snapshot())
		}
	}
	_, err := f.draft.Commit(ctx, manifest)
	return err
}
