package engine

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// PruneRequest says which backups in the job's storage to delete.
type PruneRequest struct {
	Job config.Job `json:"job"`
	// Keep chooses the backups. If it is nil, IDs lists them.
	Keep *catalog.KeepPolicy `json:"keep,omitempty"`
	IDs  []string            `json:"ids,omitempty"`
	// Apply deletes them. Without it they are only chosen and checked.
	Apply bool `json:"apply,omitempty"`
}

// Prune deletes backups, but never one that is running, in use, its series'
// newest complete one, or the last whole copy of a queue. If only some could be
// deleted, there is a result beside the error.
func Prune(ctx context.Context, req PruneRequest, _ event.Observer) (*catalog.Pruning, error) {
	backups, err := openArchive(ctx, req.Job)
	if err != nil {
		return nil, err
	}
	if req.Keep != nil {
		return catalog.Prune(ctx, backups, *req.Keep, req.Apply)
	}
	return catalog.Delete(ctx, backups, req.IDs, req.Apply)
}

// Destroy deletes the backup with the job's id and manifest checksum, even the
// newest of its series, unless it is running or in use.
func Destroy(ctx context.Context, job config.Job, _ event.Observer) (struct{}, error) {
	backups, err := openArchive(ctx, job)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, catalog.Destroy(ctx, backups, job.BackupID, job.ManifestChecksum)
}
