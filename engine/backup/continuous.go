package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/journal"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// captureAndFollow captures and reconciles the queues once, and then follows the streams. The
// journal begins before that, so that each message is in the queue's capture or in the journal.
func (r *run) captureAndFollow(ctx context.Context, queues []discover.Queue) (goesOn bool, _ error) {
	earlier, err := r.resumeCycle(ctx)
	if err != nil {
		return false, err
	}
	queues = stream.AddUnlisted(queues, earlier, r.sources.broker.Catalog)
	done, once, streams := follow.FindWork(queues, earlier)
	if slices.ContainsFunc(streams, func(s capture.Task) bool { return !stream.CanResume(s.Earlier, r.job.Backup) }) {
		return false, fmt.Errorf("backup %q began over the stream protocol, and cannot continue over AMQP 0-9-1. Unset backup.stream_enabled to resume it", r.job.BackupID)
	}
	r.collector.entries = done
	running := follow.NewRunningManifest(r.draft, r.options.Pace, earlierJournal(r.job, r.cycle), func() *manifest.Manifest { return r.newManifest(earlier, nil) })
	r.running = running

	work := func(ctx context.Context) error {
		goesOn, err = r.follow(ctx, running, once, streams, queues)
		return err
	}
	if r.job.Backup.Journal.Enabled() {
		err = r.whileJournaling(ctx, running, work)
	} else {
		err = work(ctx)
	}
	return goesOn, err
}

func (r *run) follow(ctx context.Context, running *follow.RunningManifest, once []discover.Queue, streams []capture.Task, listed []discover.Queue) (goesOn bool, err error) {
	in := r.sources
	if err := r.collector.captureAll(ctx, once); err != nil {
		return false, err
	}
	if err := r.reconciler.reconcile(ctx, func(q discover.Queue) bool { return !q.IsStream() }); err != nil {
		return false, err
	}
	var endsAt time.Time
	if r.job.Backup.Journal.Enabled() {
		endsAt = in.started.Add(r.options.Pace.LongestCycle)
	} else if len(streams) == 0 && !r.cycle.HasRunBefore {
		in.warnings.Add("backup.stop_at_current_depth is false, but no stream is selected, so there is nothing to follow")
		return false, nil
	}
	in.finder.MarkQueuesCaptured()
	lacks := slices.Clone(r.reconciler.lacks)
	r.collector.entries, err = follow.Run(ctx, follow.Config{
		Pace: r.options.Pace, Settings: in.settings, Started: in.started, EndsAt: endsAt,
		Source: in.streams, Draft: r.draft, Running: running, Warnings: in.warnings, Log: r.log,
		FindStreams: in.finder.FindStreams, SaveDefinitions: r.updateDefinitions,
		NewManifest: func(entries []manifest.Queue) *manifest.Manifest { return r.newManifest(entries, lacks) },
	}, r.collector.entries, streams, listed)
	return true, whileStoring(err)
}

func (r *run) updateDefinitions(ctx context.Context) error {
	return r.definitions.update(ctx, r.running.Current())
}

// checkCluster refuses to continue another cluster's backup. It returns the source's id, for a continuous job.
func checkCluster(ctx context.Context, job config.Job, cycle follow.Cycle, b *discover.Broker) (id string, err error) {
	if job.Backup.StopAtCurrentDepth {
		return "", nil
	}
	if id, err = b.Client.Management.ClusterID(ctx); err != nil {
		return "", fmt.Errorf("read the cluster's id: %w", err)
	}
	source := follow.Cluster{Name: b.Cluster, ID: id}
	if earlier, found := cycle.OtherCluster(source, job.Backup.Journal.Enabled()); found {
		job.BackupID, _ = manifest.SplitCycle(job.BackupID)
		return "", idTaken(job, fmt.Sprintf("a continuous backup of %s, but the source is %s", earlier, source))
	}
	return id, nil
}

// resumeCycle returns the entries of the running manifest that an earlier run left, if it left one.
func (r *run) resumeCycle(ctx context.Context) ([]manifest.Queue, error) {
	stored := r.cycle.Running
	if stored == nil {
		return nil, nil
	}
	// A backup that has lost a segment could be followed for weeks, and never be finished.
	if err := stored.CheckStillStored(ctx); err != nil {
		return nil, fmt.Errorf("could not resume backup %q: %w. Put the missing file back, or choose another backup_id", stored.ID, err)
	}
	r.sources.warnings.Keep(stored.Manifest)
	return stored.Manifest.Queues, nil
}

// earlierJournal keeps what the cycle has journaled, even if the job no longer has a journal.
func earlierJournal(job config.Job, cycle follow.Cycle) *manifest.Journal {
	switch {
	case cycle.Running != nil:
		return cycle.Running.Manifest.Journal
	case job.Backup.Journal.Enabled():
		return journal.NextCycle(cycle.PreviousJournal)
	default:
		return nil
	}
}

// whileJournaling records the journal for as long as work lasts. A failure of either ends both.
func (r *run) whileJournaling(ctx context.Context, running *follow.RunningManifest, work func(context.Context) error) error {
	first, _ := manifest.SplitCycle(r.job.BackupID)
	id, err := companion.ClaimID(ctx, r.store, first)
	if err != nil {
		return err
	}
	in := r.sources
	companions := companionConfig(id, r.job, in.finder)
	companions.SettleTime = r.options.Pace.Journal.RetireAfter
	recorder, err := journal.Start(ctx, journal.Config{
		Pace: r.options.Pace.Journal, Broker: in.broker, Draft: r.draft, Manifest: running, Earlier: running.Journal(),
		Keeper:    companion.NewKeeper(in.broker, companions),
		Protocols: in.protocols, Observer: r.observer, Warnings: in.warnings, SaveDefinitions: r.updateDefinitions,
	})
	if err != nil {
		return err
	}
	r.hasJournaled = true
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(recorder.Context(), stop)()
	if err = recorder.CatchUp(ctx); err == nil {
		err = work(ctx)
	}
	return cmp.Or(whileStoring(recorder.Stop()), err)
}
