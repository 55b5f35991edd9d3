package backup

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// findFinished returns the backup under the job's id, if it is this job's and
// the user has asked for such a one to be accepted. It returns nil if the id is
// free to be taken or resumed.
func findFinished(ctx context.Context, backups *archive.Archive, job config.Job, options Options) (*Result, error) {
	stored, err := backups.Find(ctx, job.BackupID)
	switch {
	case errors.Is(err, archive.ErrNotFound):
		return nil, nil //nolint:nilnil // There is no such backup, which is the usual case.
	case err != nil:
		return nil, err
	case stored.Manifest.Fingerprint != job.BackupFingerprint():
		return nil, idTaken(job, "by a job with another selection, labels or triggers")
	case stored.Manifest.Status == archive.Running:
		return nil, nil //nolint:nilnil // A continuous backup resumes.
	case !options.Adopt && job.OffsetStorage == nil:
		return nil, idTaken(job, "and a finished backup never changes")
	}
	if err := verify(ctx, stored); err != nil {
		return nil, fmt.Errorf("backup %q is already finished, but %w; take another under a new backup_id", job.BackupID, err)
	}
	return &Result{Manifest: stored.Manifest, Checksum: stored.Checksum, AlreadyFinished: true}, nil
}

func idTaken(job config.Job, how string) error {
	return fmt.Errorf("%w: %q is taken, %s; choose another backup_id", archive.ErrFinished, job.BackupID, how)
}

func verify(ctx context.Context, stored *archive.Backup) error {
	validation, err := stored.Validate(ctx, true)
	if err != nil {
		return fmt.Errorf("it could not be verified: %w", err)
	}
	if damage := validation.Damage; len(damage) > 0 {
		return fmt.Errorf("%d of its objects are damaged, first %w", len(damage), damage[0])
	}
	return nil
}
