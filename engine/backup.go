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
	// Adopt accepts a finished backup of this same job in place of taking one.
	Adopt bool `json:"adopt,omitempty"`
	// GeneratedID means that the job has a new id on every run. A partial backup
	// that one run does not allow is then adopted by the next, if that one does.
	GeneratedID  bool `json:"generated_id,omitempty"`
	AllowPartial bool `json:"allow_partial,omitempty"`
}

// open also reports whether the job's last run refused its backup, and gives the
// job that backup's id if it is now allowed.
func (r *BackupRequest) open(ctx context.Context) (_ storage.Store, refused bool, _ error) {
	r.Job.Mode = config.ModeBackup
	store, err := openStore(ctx, r.Job, config.Job.Validate)
	if err != nil || !r.GeneratedID {
		return store, false, err
	}
	id, err := refusalOf(r.Job, store).backupID(ctx)
	if id != "" && r.AllowPartial {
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

// Backup takes or resumes a backup. A partial one is a result, not an error.
func Backup(ctx context.Context, req BackupRequest, observer event.Observer) (*backup.Result, error) {
	store, refused, err := req.open(ctx)
	if err != nil {
		return nil, err
	}
	note := refusalOf(req.Job, store)
	// The note goes first, so that no failure can have a backup adopted twice.
	if refused {
		if err := note.record(ctx, ""); err != nil {
			return nil, fmt.Errorf("withdraw the note of an earlier partial backup: %w", err)
		}
	}
	result, err := backup.Run(ctx, req.Job, store, observer, req.options())
	if err == nil && req.GeneratedID && !req.AllowPartial && result.Manifest.Status == manifest.Partial {
		if err := note.record(ctx, req.Job.BackupID); err != nil {
			return nil, fmt.Errorf("backup %q is partial, and can be accepted only under that backup_id: %w", req.Job.BackupID, err)
		}
	}
	return result, err
}
