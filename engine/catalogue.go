package engine

import (
	"context"
	"fmt"
	"io"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/export"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// List returns the backups in the job's storage that have its labels, newest first.
func List(ctx context.Context, job config.Job, observer event.Observer) ([]catalog.Entry, error) {
	backups, err := openArchive(ctx, job)
	if err != nil {
		return nil, err
	}
	entries, err := catalog.List(ctx, backups)
	return slices.DeleteFunc(entries, func(e catalog.Entry) bool {
		leftOut := !e.HasLabels(job.Labels)
		if leftOut && e.Status == manifest.Unreadable {
			observer.Log().Warn(fmt.Sprintf("backup %q is left out, because its labels cannot be read: %s", e.ID, e.Problem))
		}
		return leftOut
	}), err
}

// Describe returns the manifest of the backup that the job names by its id, or
// as the latest with its labels, and checks its manifest checksum if one is given.
func Describe(ctx context.Context, job config.Job, observer event.Observer) (*archive.Backup, error) {
	backups, err := openArchive(ctx, job)
	if err != nil {
		return nil, err
	}
	stored, err := catalog.Open(ctx, backups, archive.Ref{ID: job.BackupID, Labels: job.Labels, Checksum: job.ManifestChecksum})
	if err == nil && stored.Caveat != "" {
		observer.Log().Warn(stored.Caveat)
	}
	return stored, err
}

// ValidateRequest names a backup as for [Describe].
type ValidateRequest struct {
	Job config.Job `json:"job"`
	// Deep reads every object, where otherwise only sizes are compared.
	Deep bool `json:"deep,omitempty"`
}

// Validate checks a backup. Damage to its objects is in the result; a manifest
// that is damaged or has the wrong checksum is an error.
func Validate(ctx context.Context, req ValidateRequest, observer event.Observer) (*archive.Validation, error) {
	stored, err := Describe(ctx, req.Job, observer)
	if err != nil {
		return nil, err
	}
	return stored.Validate(ctx, req.Deep)
}

// ExportRequest names a backup as for [Describe]. It cannot leave its process.
type ExportRequest struct {
	Job     config.Job
	Options export.Options
	Output  io.Writer
}

// Export writes a backup's messages as JSON lines.
func Export(ctx context.Context, req ExportRequest, observer event.Observer) (export.Result, error) {
	if req.Options.Window.Field == config.ArrivedAt {
		return exportArrivals(ctx, req, observer)
	}
	stored, err := Describe(ctx, req.Job, observer)
	if err != nil {
		return export.Result{}, err
	}
	return export.Write(ctx, stored, req.Options, req.Output)
}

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
func Destroy(ctx context.Context, job config.Job, _ event.Observer) (catalog.Space, error) {
	backups, err := openArchive(ctx, job)
	if err != nil {
		return catalog.Space{}, err
	}
	return catalog.Destroy(ctx, backups, job.BackupID, job.ManifestChecksum)
}
