package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	defaultCheckpointFile = "backup.db"
	queueKeyPrefix        = "queue/"
)

// progress is what an unfinished backup remembers, so that a rerun reads only
// what is left. Work is recorded as it ends, which is within any interval.
type progress struct {
	*checkpoint.Checkpoint

	log *slog.Logger
	// started is when this run began, or the running backup that it continues.
	started time.Time
}

func openProgress(ctx context.Context, s *source, store storage.Store) (*progress, error) {
	p := &progress{log: s.observer.Log(), started: time.Now()}
	job := config.Fingerprint("backup", s.job.BackupFingerprint(), s.job.BackupID, s.cluster, s.job.Encryption.Recipients)
	options := checkpoint.Options{Exclusive: true, SpoolDir: s.job.Backup.SpoolDir, SyncInterval: s.job.SyncInterval(), Log: p.log}
	var settings config.OffsetStorage
	if s.job.OffsetStorage != nil {
		settings = *s.job.OffsetStorage
	}
	if settings.S3Key != "" {
		options.Remote, options.RemoteKey = store, settings.S3Key
	}

	var err error
	switch {
	case settings.Backend == config.CheckpointMemory:
		p.Checkpoint, err = checkpoint.Open(ctx, job, options)
	case settings.DBPath != "":
		options.Path = settings.DBPath
		p.Checkpoint, err = checkpoint.Open(ctx, job, options)
	default:
		p.Checkpoint, err = openDefaultCheckpoint(ctx, config.Fingerprint(job, store.String()), options)
	}
	if err != nil {
		return nil, fmt.Errorf("open the checkpoint of backup %q: %w", s.job.BackupID, err)
	}
	return p, nil
}

// openDefaultCheckpoint does not fail a backup for want of a home directory:
// without a file, all that a rerun loses is time.
func openDefaultCheckpoint(ctx context.Context, job string, options checkpoint.Options) (opened *checkpoint.Checkpoint, err error) {
	if options.Path, err = checkpoint.DefaultPath(defaultCheckpointFile, options.SpoolDir); err == nil {
		opened, err = checkpoint.Open(ctx, job, options)
	}
	if err == nil || errors.Is(err, checkpoint.ErrBusy) {
		return opened, err
	}
	options.Log.Info("keeping progress in memory; set offset_storage.db_path to a writable file to resume after a failure", "cause", err)
	options.Path = ""
	return checkpoint.Open(ctx, job, options)
}

// savedQueue is the checkpoint's record of a captured queue.
type savedQueue struct {
	manifest.Queue

	Account *savedAccount `json:"account,omitempty"`
}

// finishedQueue returns the queue as an earlier run captured it, if its segments are intact.
func (p *progress) finishedQueue(ctx context.Context, draft *archive.Draft, q queue) (entry savedQueue, found bool, err error) {
	if found, err = p.Load(queueKeyPrefix+q.key(), &entry); found && err == nil {
		found, err = draft.Has(ctx, entry.Segments)
	}
	return entry, found, err
}

// finishQueue records a captured queue. One with no segments is looked at again
// instead, since nothing stored could show that the record is out of date.
func (p *progress) finishQueue(ctx context.Context, q queue, entry savedQueue) error {
	if entry.Status != manifest.Captured || len(entry.Segments) == 0 {
		return nil
	}
	return p.Save(ctx, queueKeyPrefix+q.key(), entry)
}

// createdAt is the age of the oldest thing in a backup of these queues. An earlier
// run counts only by what is reused of it, or a fresh backup would sort among old ones.
func (p *progress) createdAt(queues []manifest.Queue) int64 {
	oldest := p.started.UnixMilli()
	for _, q := range queues {
		if len(q.Segments) > 0 {
			oldest = min(oldest, q.Segments[0].BackedUpAt.First)
		}
	}
	return oldest
}

// forget follows the manifest, so a failure here does not undo the backup.
func (p *progress) forget(ctx context.Context) {
	if err := p.Forget(context.WithoutCancel(ctx)); err != nil {
		p.log.Warn("the backup is finished, but its checkpoint could not be removed", "cause", err)
	}
}

func (p *progress) close(ctx context.Context) {
	if err := p.Close(ctx); err != nil {
		p.log.Warn("the checkpoint could not be closed", "cause", err)
	}
}
