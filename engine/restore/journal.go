package restore

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/history"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// openHistory composes the backup of a restore from the journal.
func (p *planner) openHistory(ctx context.Context) (*plan.Journal, error) {
	backups, err := archive.New(p.store, p.job.Encryption)
	if err != nil {
		return nil, err
	}
	req := history.RequestOf(p.job)
	req.Pin, req.MarkInUse, req.WillLoad, req.Log = p.pin, !p.settings.PlanOnly, !p.settings.PlanOnly, p.observer.Log()
	if p.history, err = history.Open(ctx, backups, req); err != nil {
		return nil, err
	}
	p.backup = p.history.Backup
	return &plan.Journal{Result: p.history.Result, WantedChecksum: p.job.ManifestChecksum}, nil
}

// needsPin reports whether an earlier run, which this one continues, chose its messages from a shorter journal.
func (p *planner) needsPin() bool {
	earlier := p.plan.Work.Job.Pin
	return p.pin == nil && earlier != nil && earlier.Checksum != p.backup.Checksum
}

// planPinned makes the plan again, with the earlier run's messages. Only the target leads to the checkpoint that names them.
func (p *planner) planPinned(ctx context.Context) error {
	err := p.close(ctx)
	if p.resources, p.pin = (resources{store: p.store}), p.plan.Work.Job.Pin; err != nil {
		return err
	}
	return p.makePlan(ctx)
}

// journalKey stands for the backup in the checkpoint of a restore from the journal.
// A checksum cannot, since it changes as the journal grows.
func journalKey(cycleID string) string {
	first, _ := manifest.SplitCycle(cycleID)
	return "journal " + first
}

// checkpointKey names the job's backup in its checkpoint. It reads storage only if the job does not say enough.
func checkpointKey(ctx context.Context, job config.Job, store storage.Store) (string, error) {
	if !job.Restore.ReadsJournal() && job.ManifestChecksum != "" {
		return job.ManifestChecksum, nil
	}
	if !job.Restore.ReadsJournal() {
		backup, err := openBackup(ctx, job, store)
		if err != nil {
			return "", err
		}
		return backup.Checksum, nil
	}
	backups, err := archive.New(store, job.Encryption)
	if err != nil {
		return "", err
	}
	id, err := history.JobID(ctx, backups, job.BackupID, job.Labels)
	return journalKey(id), err
}
