package engine

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// BackupRequest is a backup job.
type BackupRequest struct {
	Job config.Job `json:"job"`
	// Adopt accepts a finished backup of this same job in place of taking one.
	Adopt bool `json:"adopt,omitempty"`
}

func (r *BackupRequest) open(ctx context.Context) (storage.Store, error) {
	r.Job.Mode = config.ModeBackup
	return openStore(ctx, r.Job, config.Job.Validate)
}

func (r *BackupRequest) options() backup.Options {
	return backup.Options{ToolVersion: Version, Adopt: r.Adopt}
}

// PlanBackup says what [Backup] would read and refuse. It takes no message and
// writes nothing.
func PlanBackup(ctx context.Context, req BackupRequest, observer event.Observer) (*backup.Plan, error) {
	store, err := req.open(ctx)
	if err != nil {
		return nil, err
	}
	return backup.NewPlan(ctx, req.Job, store, observer, req.options())
}

// Backup takes or resumes a backup. A partial one is a result, not an error.
func Backup(ctx context.Context, req BackupRequest, observer event.Observer) (*backup.Result, error) {
	store, err := req.open(ctx)
	if err != nil {
		return nil, err
	}
	return backup.Run(ctx, req.Job, store, observer, req.options())
}
