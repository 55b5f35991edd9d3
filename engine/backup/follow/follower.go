package follow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// Config is what following streams for one cycle needs.
type Config struct {
	Pace     Pace
	Settings capture.Settings
	// Started is when the cycle's first run began.
	Started time.Time
	// EndsAt is when the cycle is over at the latest, or zero.
	EndsAt   time.Time
	Running  *RunningManifest
	Source   *stream.Source
	Draft    *archive.Draft
	Warnings *capture.Warnings
	Log      *slog.Logger
	// FindStreams lists the selected streams, and SaveDefinitions stores the present definitions.
	FindStreams     func(context.Context) ([]discover.Queue, error)
	SaveDefinitions func(context.Context) error
	// NewManifest returns the backup's manifest with a copy of these entries. It is called concurrently.
	NewManifest func([]manifest.Queue) *manifest.Manifest
}

// follower follows the streams of one cycle.
type follower struct {
	config Config
	group  errgroup.Group
	// stop ends every read.
	stop context.CancelFunc
	// slots apply max_concurrent_queues to streams that are catching up. The others cost little.
	slots   *semaphore.Weighted
	changed wait.Signal
	// full makes watch look at once.
	full wait.Signal

	mu sync.Mutex
	// A stream moves from readers to finished when it is no longer followed.
	readers  map[string]*stream.Reader
	finished []manifest.Queue
}

// Run follows the streams, and any that appear, until the cycle is over or ctx ends, which is
// the normal end. It returns the finished entries with the streams' added.
func Run(ctx context.Context, c Config, finished []manifest.Queue, streams []capture.Task, listed []discover.Queue) ([]manifest.Queue, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	f := &follower{
		config: c, stop: stop, finished: finished, readers: map[string]*stream.Reader{},
		slots: semaphore.NewWeighted(int64(c.Settings.QueuesAtOnce())), changed: wait.NewSignal(), full: wait.NewSignal(),
	}
	readers := make([]*stream.Reader, len(streams))
	for i, s := range streams {
		readers[i] = f.add(s)
	}
	c.Running.describe.Store(new(f.describe))
	if err := c.Running.write(ctx); err != nil {
		return nil, err
	}
	c.Log.Info("following streams until stopped", "streams", len(streams))
	for i, s := range streams {
		f.group.Go(func() error { return f.follow(reading, s.Queue, readers[i]) })
	}
	// What has been read is still stored after the stop.
	storing := context.WithoutCancel(ctx)
	rewriting, stopRewriting := context.WithCancel(storing)
	var manifests errgroup.Group
	manifests.Go(func() error { return f.rewriteManifest(rewriting) })

	err := f.watch(reading, listed)
	stop()
	err = errors.Join(err, f.group.Wait())
	stopRewriting()
	if err = errors.Join(err, manifests.Wait()); err != nil {
		// The job can resume, so the manifest stays running, with all that was stored.
		_ = c.Running.write(storing) // The first failure is the one to report.
		return nil, fmt.Errorf("%w. When that is fixed, run the job again to resume", err)
	}
	return slices.Clone(f.finished), nil // The journal may still be writing the running manifest.
}

// add puts a stream in the running manifest.
func (f *follower) add(task capture.Task) *stream.Reader {
	task.Draft, task.FreeSlot = f.config.Draft, func() {}
	task.OnProgress = func(context.Context, manifest.Queue) error {
		f.changed.Send()
		return nil
	}
	reader := f.config.Source.NewReader(task)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers[task.Queue.Key()] = reader
	return reader
}

func (f *follower) follow(ctx context.Context, q discover.Queue, reader *stream.Reader) error {
	entry, err := reader.Follow(ctx, f.slots, f.changed.Send)
	if err != nil && !errors.Is(err, capture.ErrTooFewMessages) {
		f.stop()
		return fmt.Errorf("back up stream %q in vhost %q: %w", q.Name, q.Vhost, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.readers, q.Key())
	if err == nil {
		if ctx.Err() == nil {
			q.Events.Log().Warn("the stream is no longer followed", "reason", entry.Reason)
		}
		capture.ReportFinished(q, entry)
		f.finished = append(f.finished, entry)
		f.changed.Send()
	}
	return nil
}

// rewriteManifest stores the running manifest after each change, until ctx ends. A write that has begun is finished.
func (f *follower) rewriteManifest(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
		}
		if f.config.Running.AwaitTurn(ctx) != nil {
			return nil //nolint:nilerr // The cycle's last manifest follows.
		}
		if err := f.config.Running.write(context.WithoutCancel(ctx)); err != nil {
			f.stop()
			return err
		}
		if isFull(f.config.Running.Current(), f.config.Pace.CycleSegments) {
			f.full.Send()
		}
	}
}

func (f *follower) describe() *manifest.Manifest {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.config.NewManifest(f.finished)
	for _, reader := range f.readers {
		// The segments of a stream that is short of min_messages may yet be deleted.
		if entry := reader.Entry(); entry.RecordCount() >= f.config.Settings.MinMessages {
			m.Queues = append(m.Queues, entry)
		}
	}
	return m
}

// watch follows the streams that appear on the broker, until ctx ends or the cycle is over.
func (f *follower) watch(ctx context.Context, listed []discover.Queue) error {
	c, defined := f.config, map[string]bool{}
	for _, q := range listed {
		defined[q.Key()] = q.IsStream()
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-f.full:
		case <-time.After(c.Pace.LookEvery):
		}
		added, replaced, err := f.findNew(ctx, defined)
		if errors.Is(err, management.ErrTokenExpired) {
			return err // Going on would miss every new stream.
		}
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("could not look for new streams; trying again", "cause", err)
		}
		due := !c.EndsAt.IsZero() && time.Now().After(c.EndsAt)
		if due || isFull(c.Running.Current(), c.Pace.CycleSegments) || replaced && time.Since(c.Started) >= c.Pace.ShortestCycle {
			// Taking every slot lets the streams that are catching up finish first.
			_ = f.slots.Acquire(ctx, int64(c.Settings.QueuesAtOnce())) // A stop ends the cycle too.
			return nil
		}
		for _, q := range added {
			f.mu.Lock()
			f.finished = slices.DeleteFunc(f.finished, func(entry manifest.Queue) bool { return discover.KeyOf(entry) == q.Key() })
			f.mu.Unlock()
			reader := f.add(capture.Task{Queue: q})
			f.group.Go(func() error { return f.follow(ctx, q, reader) })
		}
	}
}

// findNew returns the selected streams that are not in the backup, and whether a new stream has
// taken the name of a queue that is. It stores the definitions again if they lack a stream.
func (f *follower) findNew(ctx context.Context, defined map[string]bool) (added []discover.Queue, replaced bool, err error) {
	// The entries are taken first, so that a stream which is deleted meanwhile does not look replaced.
	entries := byKey(f.describe().Queues)
	streams, err := f.config.FindStreams(ctx)
	if err != nil {
		return nil, false, err
	}
	if slices.ContainsFunc(streams, func(q discover.Queue) bool { return !defined[q.Key()] }) {
		if err := f.config.SaveDefinitions(ctx); err != nil {
			return nil, false, err
		}
		clear(defined)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, q := range streams {
		defined[q.Key()] = true
		switch entry, found := entries[q.Key()]; {
		case f.readers[q.Key()] != nil:
		case !found, entry.Status == manifest.Skipped:
			added = append(added, q)
		case !stream.MayExist(entry):
			f.config.Warnings.AddAbout(q, "a new stream has taken this name, and goes into the next cycle of this backup")
			replaced = true
		}
	}
	return added, replaced, nil
}

// isFull does not count the segments of the streams' backlog, as far as the manifest's size allows. The next
// cycle would only store them again, like those of the queues, so a cycle that has added little is never full.
func isFull(m *manifest.Manifest, limit int) bool {
	added, ofQueues := 0, 0
	if m.Journal != nil {
		added = len(m.Journal.Segments)
	}
	for _, entry := range m.Queues {
		if entry.Stream == nil {
			ofQueues += len(entry.Segments)
			continue
		}
		for i := range entry.Segments {
			if storedAt := entry.Segments[i].StoredAt; storedAt == nil || storedAt.Last >= m.CreatedAt {
				added++
			}
		}
	}
	return added*10 >= limit && (added+ofQueues >= limit || countSegments(m) >= limit*5/2)
}

func countSegments(m *manifest.Manifest) (n int) {
	for i := range m.Queues {
		n += len(m.Queues[i].Segments)
	}
	return n
}
