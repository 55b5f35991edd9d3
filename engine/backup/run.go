package backup

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// lastReconciliationTimeout is for a continuous job that has been told to stop.
const lastReconciliationTimeout = 8 * time.Second

// run puts the steps of one backup, or of one cycle of a continuous backup, in order.
type run struct {
	job         config.Job
	options     Options
	cycle       follow.Cycle
	log         *slog.Logger
	observer    event.Observer
	store       storage.Store
	sources     *sources
	draft       *archive.Draft
	progress    progress
	collector   *collector
	reconciler  *reconciler
	definitions *definitionsStore
	// running is set in a continuous backup.
	running *follow.RunningManifest
	// hasJournaled means that this run's journal has started.
	hasJournaled bool
}

func (r *run) execute(ctx context.Context, queues []discover.Queue) (*Result, error) {
	r.log.Info("backing up", "backup_id", r.job.BackupID, "cluster", r.sources.broker.Cluster, "queues", len(queues))
	if err := r.sources.quiet.Start(ctx); err != nil {
		return nil, err
	}
	// Definitions go first, so that storage which cannot be written fails before a message is taken.
	err := r.definitions.save(ctx)
	if err != nil {
		return nil, err
	}
	var stopped, goesOn bool
	if r.job.Backup.StopAtCurrentDepth {
		err = r.collector.captureAll(ctx, queues)
	} else {
		goesOn, err = r.captureAndFollow(ctx, queues)
		// A continuous backup ends on cancellation, and must still write its manifest.
		stopped, ctx = ctx.Err() != nil, context.WithoutCancel(ctx)
	}
	if err != nil {
		return nil, err
	}
	stream.WarnAbout(r.collector.entries, r.job.Backup.StreamConsumers, r.sources.warnings)
	if err := r.reconcile(ctx, stopped); err != nil {
		return nil, whileStoring(err)
	}
	if cause := r.reconciler.failure; cause != nil && goesOn && (stopped || r.hasJournaled && capture.IsTransient(cause)) {
		return r.leaveRunning(ctx, stopped, cause)
	}
	result, err := r.finish(ctx, goesOn)
	return result, whileStoring(err)
}

// finish writes the manifest.
func (r *run) finish(ctx context.Context, goesOn bool) (*Result, error) {
	if err := r.sources.quiet.End(ctx, r.collector.entries); err != nil {
		return nil, err
	}
	m := r.newManifest(r.sources.drains.Keep(r.collector.entries), r.reconciler.lacks)
	if r.running != nil {
		// A gap does not lower the status, which says whether the queues were captured: keep rules go by that.
		m.Journal = r.running.Journal()
	}
	m.Status = manifest.Complete // Commit lowers the status for every shortfall.
	if goesOn {
		m.ContinuedAs = catalog.NextCycle(r.job.BackupID)
	}
	stored, err := r.draft.Commit(ctx, m)
	if err != nil {
		return nil, err
	}
	if err := r.progress.Forget(context.WithoutCancel(ctx)); err != nil {
		r.log.Warn("the backup is finished, but its checkpoint could not be removed", "cause", err)
	}
	if err := r.draft.DiscardUnencrypted(ctx, stored); err != nil {
		r.log.Warn("the backup is finished, but its folder may hold unencrypted files of an earlier run. "+
			"Delete the segments and definitions in that folder whose names do not end in .age", "cause", err)
	}
	return &Result{Manifest: stored.Manifest, Checksum: stored.Checksum}, nil
}

// leaveRunning leaves a cycle as a kill would, because the broker does not answer. To finish it
// would make it partial for good, although it lacks nothing, just when it is needed for a restore.
func (r *run) leaveRunning(ctx context.Context, stopped bool, cause error) (*Result, error) {
	stored, err := r.running.Commit(ctx)
	if err != nil {
		return nil, whileStoring(err)
	}
	if !stopped {
		return nil, fmt.Errorf("finish the cycle: %w", cause)
	}
	r.log.Warn("the source does not answer, so the cycle is left running. All that it has stored can be restored")
	return &Result{Manifest: stored.Manifest, Checksum: stored.Checksum}, nil
}

// reconcile is the last comparison with the broker. A backup is complete only if this finds nothing.
func (r *run) reconcile(ctx context.Context, stopped bool) error {
	if stopped {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastReconciliationTimeout)
		defer cancel()
	}
	// A continuous job reconciled its queues when it captured them.
	err := r.reconciler.reconcile(ctx, func(q discover.Queue) bool { return r.job.Backup.StopAtCurrentDepth || q.IsStream() })
	if err == nil {
		var lacks []reason.Reason
		lacks, err = r.definitions.reconcile(ctx, r.collector.entries)
		if r.reconciler.lacks = append(r.reconciler.lacks, lacks...); err != nil {
			err = r.reconciler.recordFailure(ctx, err)
		}
	}
	if stopped && ctx.Err() != nil && err != nil {
		return r.reconciler.recordFailure(context.WithoutCancel(ctx), err)
	}
	return err
}

func (r *run) newManifest(entries []manifest.Queue, lacks []reason.Reason) *manifest.Manifest {
	// A backup is as old as the oldest thing in it. An earlier run counts only by
	// what is reused of it, or a fresh backup would sort among old backups.
	createdAt := r.sources.started.UnixMilli()
	for _, entry := range entries {
		if len(entry.Segments) > 0 {
			createdAt = min(createdAt, entry.SeenAt())
		}
	}
	m := &manifest.Manifest{
		BackupID:          r.job.BackupID,
		CreatedAt:         createdAt,
		CompletedAt:       time.Now().UnixMilli(),
		SourceCluster:     r.sources.broker.Cluster,
		SourceClusterID:   r.sources.clusterID,
		RabbitMQVersion:   r.sources.broker.Version.Text,
		BackupToolVersion: r.options.ToolVersion,
		Labels:            r.job.Labels,
		Selection:         r.job.Source.Queues,
		Fingerprint:       r.job.BackupFingerprint(),
		Warnings:          r.sources.warnings.Sorted(),
		Notes:             r.sources.warnings.Notes(),
		Definitions:       r.definitions.object.Load(),
		UnreadVhosts:      r.sources.finder.UnreadVhosts(),
		Lacks:             slices.Clone(lacks),
		Queues:            append([]manifest.Queue{}, entries...),
	}
	return m.Accepting(r.job.Backup.AllowPartialQueues)
}
