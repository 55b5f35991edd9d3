package engine

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// PruneRequest says which backups in the job's storage to delete.
type PruneRequest struct {
	Job config.Job `json:"job"`
	// Keep chooses the backups. If it is nil, IDs lists them.
	Keep *archive.KeepPolicy `json:"keep,omitempty"`
	IDs  []string            `json:"ids,omitempty"`
	// Apply deletes them. Without it they are only chosen and checked.
	Apply bool `json:"apply,omitempty"`
}

// Pruning is what [Prune] found and did.
type Pruning struct {
	// Entries is the whole catalogue as it was, newest first.
	Entries []archive.Entry `json:"entries"`
	// Expired are the ids that were chosen, and Deleted those that were removed.
	Expired []string `json:"expired"`
	Deleted []string `json:"deleted"`
}

// Prune deletes backups, but never a series' newest complete one or a running
// one. If only some could be deleted, there is a result beside the error.
func Prune(ctx context.Context, req PruneRequest, _ event.Observer) (*Pruning, error) {
	if req.Keep != nil {
		if err := req.Keep.Validate(); err != nil {
			return nil, err
		}
	}
	backups, err := openArchive(ctx, req.Job)
	if err != nil {
		return nil, err
	}
	result := &Pruning{Expired: req.IDs}
	if result.Entries, err = backups.List(ctx); err != nil {
		return nil, err
	}
	if req.Keep != nil {
		result.Expired = archive.Expired(result.Entries, *req.Keep, time.Now())
	}
	if !req.Apply {
		_, err = backups.Deletable(ctx, result.Entries, result.Expired)
		return result, err
	}
	result.Deleted, err = backups.Delete(ctx, result.Expired)
	return result, err
}

// Destroy deletes the backup with the job's id and manifest checksum, even the
// newest of its series.
func Destroy(ctx context.Context, job config.Job, _ event.Observer) (struct{}, error) {
	backups, err := openArchive(ctx, job)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, backups.Destroy(ctx, job.BackupID, job.ManifestChecksum)
}
