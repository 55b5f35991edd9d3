package backup

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/drain"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/queue"
	"terraform-provider-rabbitmqbackup/engine/backup/quiet"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Source reads one kind of queue. Its methods are called for many queues at once.
// Both return [capture.ErrTooFewMessages] for a queue that min_messages leaves out.
type Source interface {
	// Capture writes the queue's messages to the task's draft. Trouble that concerns this queue
	// alone is in the record's status. An error fails the job, and the record then has only effects.
	Capture(ctx context.Context, task capture.Task) (capture.Record, error)
	// Preview decides as Capture would, but takes no message and writes nothing. Its
	// error is what would keep the queue from being read, as [capture.Shortfall] reads it.
	Preview(ctx context.Context, q discover.Queue) (capture.Counts, error)
}

// sources is the connected broker with its sources, which a run and a dry run set up alike.
type sources struct {
	broker  *discover.Broker
	finder  *discover.Finder
	series  *catalog.Series
	locks   *queue.Locks
	queues  *queue.Source
	streams *stream.Source
	drains  *drain.Source
	// protocols is shared by all that read classic and quorum queues.
	protocols *discover.Protocols
	// bases is nil unless the job is incremental.
	bases *stream.Bases
	// quiet is nil unless the job has require_quiet.
	quiet    *quiet.Watch
	settings capture.Settings
	warnings *capture.Warnings
	// clusterID is as in the manifest.
	clusterID string
	// started is when this run began, or the running backup that it continues.
	started time.Time
}

// openSources also returns the selected queues. The caller must close the broker, and release any lock or base that it takes.
func openSources(ctx context.Context, job config.Job, cycle follow.Cycle, backups *archive.Archive, observer event.Observer, options Options,
) (_ *sources, selected []discover.Queue, err error) {
	if err := checkLocalPaths(job); err != nil {
		return nil, nil, err
	}
	drained, err := drain.Open(ctx, backups, job)
	if err != nil {
		return nil, nil, err
	}
	s := &sources{
		warnings: &capture.Warnings{Log: observer.Log(), AcceptedQueues: job.Backup.AllowPartialQueues},
		settings: capture.Settings{
			Backup: job.Backup, MinMessages: job.Source.Queues.MinMessages, Shards: job.Source.Queues.Shard.Count(),
			OutageTimeout: cmp.Or(options.OutageTimeout, time.Minute),
		},
	}
	if s.broker, err = discover.Connect(ctx, job.Source, observer, s.warnings.Note); err != nil {
		return nil, nil, err
	}
	if s.clusterID, err = checkCluster(ctx, job, cycle, s.broker); err != nil {
		s.broker.Close()
		return nil, nil, err
	}
	s.finder = discover.NewFinder(s.broker, job.Source.Queues, s.warnings.Add)
	store := backups.Store()
	s.series = catalog.NewSeries(backups, catalog.SeriesOf(s.broker.Cluster, job))
	earlier := catalog.NewReusableQueues(s.series)
	s.locks = queue.NewLocks(s.broker, job.Source.Queues.Shard, store, observer.Log())
	if s.protocols, err = discover.NewProtocols(s.broker, job.Backup.AMQP10Queues, earlier, observer.Log(), s.warnings.Add); err == nil {
		selected, err = s.finder.Find(ctx, cycle.HasRunBefore || drained.HasBegun())
	}
	if err == nil {
		s.queues, err = queue.NewSource(s.broker, s.locks, earlier, s.protocols, s.settings, s.warnings, sync.OnceValue(func() error { return checkWritable(ctx, job, store) }))
	}
	if err == nil {
		s.drains, err = drain.NewSource(s.broker, s.queues, s.settings, drained, s.finder, selected)
	}
	if err == nil && job.Backup.RequireQuiet {
		s.quiet, err = quiet.NewWatch(ctx, s.broker, selected, s.settings, s.drains.Takes, observer.Log())
	}
	if err != nil {
		s.broker.Close()
		return nil, nil, err
	}
	s.warnOfUnmatched("force_queues", job.Backup.ForceQueues)
	s.warnOfUnmatched("amqp10_queues", job.Backup.AMQP10Queues)
	s.warnOfUnmatched("allow_partial_queues", job.Backup.AllowPartialQueues)
	if s.started = time.Now(); cycle.Running != nil {
		s.started = time.UnixMilli(cycle.Running.Manifest.CreatedAt)
	}
	if job.Backup.Incremental {
		s.bases = stream.NewBases(backups, earlier, observer.Log())
	}
	s.streams = stream.NewSource(s.broker, s.bases, s.settings, s.warnings, s.started, cycle.PreviousEnds)
	return s, selected, nil
}

func (s *sources) warnOfUnmatched(setting string, patterns []string) {
	for _, pattern := range patterns {
		if !s.finder.HasFound(pattern) {
			s.warnings.Add(fmt.Sprintf("backup.%s: %q matches no selected queue. Correct the pattern or remove it", setting, pattern))
		}
	}
}

func (s *sources) sourceOf(q discover.Queue) Source {
	switch {
	case q.IsStream():
		return s.streams
	case s.drains.Takes(q):
		return s.drains
	default:
		return s.queues
	}
}

// checkLocalPaths makes a dry run fail where the real run would, and both before they read anything.
func checkLocalPaths(job config.Job) error {
	if err := spool.Check(job.Backup.SpoolDir); err != nil {
		return err
	}
	if job.Storage.Backend == config.BackendFilesystem {
		if err := writable.Dir(job.Storage.Path); err != nil {
			return fmt.Errorf("the backup cannot be stored: %w. Make the directory writable, or set storage.path to another directory", err)
		}
	}
	if o := job.OffsetStorage; o != nil && o.Backend != config.CheckpointMemory && o.DBPath != "" {
		return checkpoint.CheckPath(o.DBPath)
	}
	return nil
}

func checkWritable(ctx context.Context, job config.Job, store storage.Store) error {
	if job.Backup.IncludeDefinitions {
		return nil // Storing the definitions has shown it.
	}
	return storage.PutBytes(ctx, store, queue.LedgerFolder+"writable", nil)
}
