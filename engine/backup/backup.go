// Package backup takes a backup: it finds the selected queues, captures each through
// a [Source], and reconciles the result with the broker before it writes the manifest.
package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Options are what a front end adds to a job.
type Options struct {
	ToolVersion string `json:"tool_version"`
	// Adopt accepts a finished backup of this same job in place of taking a new backup.
	Adopt bool `json:"adopt"`
	// OutageTimeout is how long to wait for a broker or a queue that is down. 0 is a minute.
	OutageTimeout time.Duration `json:"outage_patience,omitempty"`
	Pace          follow.Pace   `json:"pace,omitzero"`
}

// Result is a finished backup. A partial backup is a result, not an error.
type Result struct {
	Manifest *manifest.Manifest `json:"manifest"`
	Checksum string             `json:"checksum"`
	// AlreadyFinished means that an earlier run took the backup.
	AlreadyFinished bool `json:"already_finished"`
	// LastGoodCopies is set by FindLastGoodCopies.
	LastGoodCopies manifest.LastGoodCopies `json:"last_good_copies,omitempty"`

	series *catalog.Series
	// adopted is the backup as it is stored, if it was already finished.
	adopted *archive.Backup
}

// searchAfterStop is short enough for a job that was told to stop to end promptly.
const searchAfterStop = 2 * time.Second

// FindLastGoodCopies also searches after ctx has ended, because that is how a continuous backup ends.
func (r *Result) FindLastGoodCopies(ctx context.Context) {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), searchAfterStop)
		defer cancel()
	}
	r.LastGoodCopies = r.series.LastGoodCopies(ctx, r.Manifest)
}

// Run takes the job's backup, or resumes it. On an error there is no manifest,
// unless the error says that the backup holds messages which the source has lost, or which were drained.
func Run(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*Result, error) {
	backups, err := archive.New(store, job.Encryption)
	if err != nil {
		return nil, err
	}
	options.Pace = options.Pace.WithDefaults()
	var claim *archive.Claim
	if !job.Backup.StopAtCurrentDepth || job.Backup.Drains() {
		if ctx, claim, err = backups.Claim(ctx, job.BackupID, options.Pace.ClaimLapse, observer.Log()); err != nil {
			return nil, err
		}
		defer claim.Release(ctx)
	}
	result, err := runCycles(ctx, backups, job, observer.Log(), func() (*Result, error) {
		return runCycle(ctx, backups, claim, job, store, observer, options)
	})
	if lost := context.Cause(ctx); errors.Is(lost, archive.ErrClaimed) {
		return nil, lost // Any other error followed from the lost claim.
	}
	return result, err
}

func runCycle(ctx context.Context, backups *archive.Archive, claim *archive.Claim,
	job config.Job, store storage.Store, observer event.Observer, options Options,
) (*Result, error) {
	log := observer.Log()
	cycle, err := follow.FindCycle(ctx, backups, job)
	if err != nil {
		return nil, err
	}
	job.BackupID = cycle.ID
	switch finished, err := findFinished(ctx, backups, job, log, options); {
	case err != nil:
		return nil, err
	case finished != nil:
		if err := finished.adopted.Accept(ctx, job.Backup.AllowPartialQueues); err != nil {
			return nil, err
		}
		return finished, nil
	}
	in, queues, err := openSources(ctx, job, cycle, backups, observer, options)
	if err != nil {
		return nil, err
	}
	defer in.broker.Close()
	opened, err := openCheckpoint(ctx, job, in.broker.Cluster, store, log)
	if err != nil {
		return nil, fmt.Errorf("open the checkpoint of backup %q: %w", job.BackupID, err)
	}
	progress := progress{opened}
	defer func() {
		if err := progress.Close(ctx); err != nil {
			log.Warn("the checkpoint could not be closed", "cause", err)
		}
	}()
	defer in.locks.Close()
	defer in.bases.Release(ctx)
	begun, err := progress.begunStreams()
	if err != nil {
		return nil, err
	}

	draft := backups.NewDraft(job.BackupID, archive.WriteOptions{
		Compression: job.Backup.Compression,
		Level:       job.Backup.CompressionLevel,
		MaxBytes:    job.Backup.SegmentMaxBytes,
		MaxInterval: time.Duration(job.Backup.SegmentMaxIntervalMs) * time.Millisecond,
		SpoolDir:    job.Backup.SpoolDir,
		Claim:       claim,
	})
	collector := &collector{
		sources: in, draft: draft, progress: progress, accounts: map[string]*capture.Account{}, tooSmall: map[string]bool{},
	}
	r := &run{
		job: job, options: options, cycle: cycle, log: log, observer: observer, store: store,
		sources: in, draft: draft, progress: progress, collector: collector,
		reconciler: &reconciler{sources: in, collector: collector, log: log},
		definitions: &definitionsStore{
			client: in.broker.Client.Management, draft: draft, warn: in.warnings.Add, note: in.warnings.Note,
			included: job.Backup.IncludeDefinitions, vhosts: job.Source.Queues.Vhosts,
			continuous: !job.Backup.StopAtCurrentDepth, clusterID: in.clusterID,
		},
	}
	in.drains.Begin(draft, claim, func(entries []manifest.Queue) *manifest.Manifest { return r.newManifest(entries, nil) })
	result, err := r.execute(ctx, stream.AddUnlisted(queues, begun, in.broker.Catalog))
	if err = in.drains.Explain(err); len(collector.dropped) > 0 {
		return nil, messagesLost(job.BackupID, collector.dropped, err)
	}
	if err != nil && r.hasJournaled {
		return nil, interruptedError{err}
	}
	if err == nil {
		result.series = in.series
	}
	return result, err
}

var errMessagesLost = errors.New("the source lost messages")

// messagesLost fails a job that has cost the source a message, whether or not the job had an error of its own.
func messagesLost(id string, dropped []string, jobErr error) error {
	lost := fmt.Errorf("%w: queue %s", errMessagesLost, dropped[0])
	if len(dropped) > 1 {
		lost = fmt.Errorf("%w. The log names %s", lost, terminal.Count(len(dropped)-1, "more queue"))
	}
	if jobErr != nil {
		return fmt.Errorf("%w. The job has failed too: %w. Run it again under the same backup_id, which keeps the queues that it has stored", lost, jobErr)
	}
	return fmt.Errorf("%w. Backup %q is finished and has those messages. Restore them from that backup", lost, id)
}

// findFinished returns the backup under the job's id, if this job took it and the
// user accepts a finished backup. It returns nil if the id is free to be taken or resumed.
func findFinished(ctx context.Context, backups *archive.Archive, job config.Job, log *slog.Logger, options Options) (*Result, error) {
	stored, err := backups.Find(ctx, job.BackupID)
	switch {
	case errors.Is(err, archive.ErrNotFound):
		return nil, nil // There is no such backup, which is the usual case.
	case err != nil:
		return nil, err
	case stored.Manifest.Fingerprint != job.BackupFingerprint():
		return nil, idTaken(job, "a job with another selection, labels or triggers")
	case stored.Manifest.Status == manifest.Running:
		return nil, nil // A continuous backup or a drain resumes.
	case !options.Adopt && job.OffsetStorage == nil && len(job.Backup.Drain) > 0:
		return nil, fmt.Errorf("%w: drain %q ended at %s and has %s, so this run removed nothing. To put them back, restore it. "+
			"To drain what the queues hold now, choose another backup_id", archive.ErrFinished, job.BackupID,
			terminal.Time(stored.Manifest.CompletedAt), terminal.Count(stored.Manifest.DrainedMessages(), "drained message"))
	case !options.Adopt && job.OffsetStorage == nil:
		return nil, idTaken(job, "a finished backup, which never changes")
	case len(job.Encryption.Recipients) > 0 && slices.ContainsFunc(stored.Manifest.Contents(), func(o manifest.Object) bool { return !o.Encrypted() }):
		return nil, idTaken(job, "a backup that is not encrypted")
	}
	// The fingerprint leaves out the broker, so jobs of two clusters can share one.
	switch cluster, err := clusterOf(ctx, job.Source.Broker); {
	case err != nil:
		log.Warn(fmt.Sprintf("the finished backup is of cluster %q, and the source cannot be asked whether it is the same cluster",
			stored.Manifest.SourceCluster), "cause", err)
	case cluster != stored.Manifest.SourceCluster:
		return nil, idTaken(job, fmt.Sprintf("a backup of cluster %q, but the source is cluster %q", stored.Manifest.SourceCluster, cluster))
	}
	const unusable = "backup %q is already finished, but %s %w. Take another backup under a new backup_id"
	switch checked, err := stored.Validate(ctx, true); {
	case err != nil:
		return nil, fmt.Errorf(unusable, job.BackupID, "it could not be verified:", err)
	case len(checked.Damage) > 0:
		return nil, fmt.Errorf(unusable, job.BackupID, fmt.Sprintf("%d of its objects are damaged. The first is", len(checked.Damage)), checked.Damage[0])
	}
	return &Result{
		Manifest: stored.Manifest.Accepting(job.Backup.AllowPartialQueues), Checksum: stored.Checksum, AlreadyFinished: true,
		series: catalog.NewSeries(backups, catalog.SeriesOf(stored.Manifest.SourceCluster, job)), adopted: stored,
	}, nil
}

func clusterOf(ctx context.Context, source config.Broker) (string, error) {
	client, err := amqp091.NewClient(source)
	if err != nil {
		return "", err
	}
	defer client.Close()
	overview, err := client.Management.Overview(ctx)
	if err != nil {
		return "", err
	}
	return client.Management.ClusterName(ctx, overview)
}

func idTaken(job config.Job, by string) error {
	return fmt.Errorf("%w: %q is taken by %s. To take a new backup, choose another backup_id", archive.ErrFinished, job.BackupID, by)
}
