package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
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
	saved, err := loadSavedBackup(ctx, store, savedIDKey(r.Job), r.SavedID.MaxAge)
	switch {
	case errors.Is(err, storage.ErrNotFound), errors.Is(err, archive.ErrNotFound):
		return store, false, nil
	case err != nil:
		return nil, false, fmt.Errorf("could not check storage for this job's earlier partial backup: %w", err)
	case saved != nil && (r.SavedID.Reuse || !saved.Manifest.Accepting(r.Job.Backup.AllowPartialQueues).FailsJob()):
		r.Job.BackupID = saved.ID
	}
	return store, saved != nil, nil
}

// PlanBackup says what [Backup] would read and refuse. It takes no message and
// writes nothing.
func PlanBackup(ctx context.Context, req BackupRequest, observer event.Observer) (*backup.Plan, error) {
	store, _, err := req.open(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := backup.NewPlan(ctx, req.Job, store, observer, backup.Options{ToolVersion: Version, Adopt: req.Adopt})
	if err == nil && plan.Finished != nil {
		plan.Finished.FindLastGoodCopies(ctx)
	}
	return plan, err
}

// NotRead gives the reason for each vhost and queue that a planned backup would not read.
// Accepted queues come last.
func NotRead(plan *backup.Plan) (reasons []string) {
	var failing, accepted manifest.ShortGroups
	for _, vhost := range plan.UnreadVhosts {
		reasons = append(reasons, vhost.String())
	}
	for _, q := range plan.Queues {
		if q.Status == manifest.Truncated {
			continue
		}
		if why := (reason.Reason{Code: q.ReasonCode, Text: q.Reason}); q.Accepted {
			accepted.Add(q.Vhost, q.Name, why)
		} else if q.Status != manifest.Captured {
			failing.Add(q.Vhost, q.Name, why)
		}
	}
	return slices.Concat(reasons, failing.Lines(""), accepted.Lines(manifest.AcceptedRemark))
}

// NotWhole gives the reason for each queue that a planned backup would read, and yet record as partial.
func NotWhole(plan *backup.Plan) (reasons []string) {
	for _, q := range plan.Queues {
		if q.Status == manifest.Truncated {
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
			return nil, fmt.Errorf("no backup was taken, because the note in storage that names this job's earlier partial backup could not be cleared: %w. "+
				"Allow the job to write to that key, and run it again", err)
		}
	}
	result, err := backup.Run(ctx, req.Job, store, observer, backup.Options{ToolVersion: Version, Adopt: req.Adopt})
	if err == nil && req.SavedID != nil && req.SavedID.SaveIfPartial && result.Manifest.FailsJob() {
		if err := saveID(ctx, store, req.Job, req.Job.BackupID); err != nil {
			return nil, fmt.Errorf("backup %q is stored but partial, and its id could not be saved for the next run: %w. "+
				"To accept this backup, set backup_id to its id and allow_partial to true", req.Job.BackupID, err)
		}
	}
	if err == nil {
		result.FindLastGoodCopies(ctx)
	}
	return result, err
}

const (
	// savedIDFolder is part of the stored format, so its name cannot change.
	savedIDFolder   = ".refused/"
	maxSavedIDBytes = 1 << 10
)

// SavedID lets a job whose backup id is new on every run find the backup of its
// previous run. Storage holds at most one saved id for each job. The next
// [Backup] with these options clears the id, whether or not it reuses it.
type SavedID struct {
	// SaveIfPartial saves this run's id if its backup is partial for more than the queues that the job accepts.
	SaveIfPartial bool `json:"save_if_partial,omitempty"`
	// Reuse runs the job under the saved id, if there is one. Without Reuse,
	// the job does so only if it now accepts every queue that falls short in that backup.
	Reuse bool `json:"reuse,omitempty"`
	// MaxAge is the age after which a saved id is ignored.
	MaxAge time.Duration `json:"max_age"`
}

func savedIDKey(job config.Job) string {
	name := config.Fingerprint(job.BackupFingerprint(), job.Source.Address())
	return savedIDFolder + strings.TrimPrefix(name, "sha256:")
}

// loadSavedBackup returns nil or a not-found error, unless the id is recent and its backup is still stored.
func loadSavedBackup(ctx context.Context, store storage.Store, key string, maxAge time.Duration) (*archive.Backup, error) {
	object, err := store.Stat(ctx, key)
	if err != nil || object.Size == 0 || time.Since(object.Modified) > maxAge {
		return nil, err
	}
	id, err := storage.ReadAll(ctx, store, key, maxSavedIDBytes)
	if err != nil {
		return nil, err
	}
	backups, err := archive.New(store, config.Encryption{})
	if err != nil {
		return nil, err
	}
	return backups.Find(ctx, string(id))
}

// saveID clears the saved id if id is empty. Clearing needs no permission to delete.
func saveID(ctx context.Context, store storage.Store, job config.Job, id string) error {
	return storage.PutBytes(ctx, store, savedIDKey(job), []byte(id))
}
