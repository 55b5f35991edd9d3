package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
)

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
		return nil, nil // A continuous backup resumes.
	case !options.Adopt && job.OffsetStorage == nil:
		return nil, idTaken(job, "a finished backup, which never changes")
	case len(job.Encryption.Recipients) > 0 && slices.ContainsFunc(stored.Manifest.Objects(), func(o manifest.Object) bool { return !o.Encrypted() }):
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
	if err := verify(ctx, stored); err != nil {
		return nil, fmt.Errorf("backup %q is already finished, but %w. Take another backup under a new backup_id", job.BackupID, err)
	}
	return &Result{Manifest: stored.Manifest, Checksum: stored.Checksum, AlreadyFinished: true}, nil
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

func verify(ctx context.Context, stored *archive.Backup) error {
	validation, err := stored.Validate(ctx, true)
	if err != nil {
		return fmt.Errorf("it could not be verified: %w", err)
	}
	if damage := validation.Damage; len(damage) > 0 {
		return fmt.Errorf("%d of its objects are damaged. The first is %w", len(damage), damage[0])
	}
	return nil
}
