package engine

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// BackupRequest is a backup job.
type BackupRequest struct {
	Job config.Job `json:"job"`
	// Adopt accepts a finished backup of this same job instead of taking a new one.
	Adopt bool `json:"adopt,omitempty"`
	// SavedID is nil for a job that neither reads nor writes a saved id.
	SavedID *SavedID `json:"saved_id,omitempty"`
}

// open gives the job its saved id, if the request asks for that.
func (r *BackupRequest) open(ctx context.Context) (_ storage.Store, hasSavedID bool, _ error) {
	r.Job.Mode = config.ModeBackup
	store, err := openStore(ctx, r.Job, config.Job.Validate)
	if err != nil || r.SavedID == nil {
		return store, false, err
	}
	id, err := loadSavedID(ctx, store, r.Job, r.SavedID.MaxAge)
	if id != "" && r.SavedID.Reuse {
		r.Job.BackupID = id
	}
	return store, id != "", err
}

func (r *BackupRequest) options() backup.Options {
	return backup.Options{ToolVersion: Version, Adopt: r.Adopt}
}

// PlanBackup says what [Backup] would read and refuse. It takes no message and
// writes nothing.
func PlanBackup(ctx context.Context, req BackupRequest, observer event.Observer) (*backup.Plan, error) {
	store, _, err := req.open(ctx)
	if err != nil {
		return nil, err
	}
	return backup.NewPlan(ctx, req.Job, store, observer, req.options())
}

// NotRead gives the reason for each vhost and queue that a planned backup would not read.
func NotRead(plan *backup.Plan) (reasons []string) {
	for _, vhost := range plan.UnreadVhosts {
		reasons = append(reasons, vhost.String())
	}
	for _, q := range plan.Queues {
		if q.Status != manifest.Captured {
			reasons = append(reasons, manifest.AboutQueue(q.Vhost, q.Name, q.Reason))
		}
	}
	return reasons
}

// Backup takes or resumes a backup. A partial backup is a result, not an error.
func Backup(ctx context.Context, req BackupRequest, observer event.Observer) (*backup.Result, error) {
	store, hasSavedID, err := req.open(ctx)
	if err != nil {
		return nil, err
	}
	// The id is cleared first, so that no failure can let two runs adopt one backup.
	if hasSavedID {
		if err := saveID(ctx, store, req.Job, ""); err != nil {
			return nil, fmt.Errorf("could not clear the saved id of this job's earlier partial backup: %w", err)
		}
	}
	result, err := backup.Run(ctx, req.Job, store, observer, req.options())
	if err == nil && req.SavedID != nil && req.SavedID.SaveIfPartial && result.Manifest.Status == manifest.Partial {
		if err := saveID(ctx, store, req.Job, req.Job.BackupID); err != nil {
			return nil, fmt.Errorf("backup %q is stored but partial, and its id could not be saved for the next run: %w. "+
				"To accept this backup, set backup_id to its id and allow_partial to true", req.Job.BackupID, err)
		}
	}
	return result, err
}
