package backup

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// RemovalOptions say how a journal is removed from the broker.
type RemovalOptions struct {
	DryRun bool `json:"dry_run,omitempty"`
	// DiscardUnstored also deletes companions that hold messages.
	DiscardUnstored bool `json:"discard_unstored,omitempty"`
}

// RemoveJournal removes from the broker all that the job's journal has there. What is stored stays.
// A refusal comes with the removal that was planned.
func RemoveJournal(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options RemovalOptions) (*companion.Removal, error) {
	id, err := companion.FindID(ctx, store, job.BackupID)
	if err != nil {
		return nil, err
	}
	if id == companion.Unassigned {
		return nil, &config.FieldError{Path: "backup_id", Problem: fmt.Sprintf("no job has kept a journal as %q in %s. "+
			"Correct backup_id or the storage, or name the journal with --journal-id", job.BackupID, store)}
	}
	if options.DryRun {
		return RemoveJournalByID(ctx, job.Source, id, observer, options)
	}
	// Claiming takes a while if the job runs, and its consumers usually show that at once.
	planning := RemovalOptions{DryRun: true, DiscardUnstored: options.DiscardUnstored}
	if removal, err := RemoveJournalByID(ctx, job.Source, id, observer, planning); err != nil {
		return removal, err
	}
	backups, err := archive.New(store, config.Encryption{})
	if err != nil {
		return nil, err
	}
	// A job that is reconnecting has no consumer, and would set everything up again.
	ctx, claim, err := backups.Claim(ctx, job.BackupID, follow.Pace{}.WithDefaults().ClaimLapse, observer.Log())
	if errors.Is(err, archive.ErrClaimed) {
		err = fmt.Errorf("%w: it has just renewed its claim in storage. Stop the job first", companion.ErrRunning)
	}
	if err != nil {
		return nil, err
	}
	defer claim.Release(ctx)
	return RemoveJournalByID(ctx, job.Source, id, observer, options)
}

// RemoveJournalByID is [RemoveJournal] for a job whose storage is not at hand.
func RemoveJournalByID(ctx context.Context, source *config.Source, id companion.ID, observer event.Observer, options RemovalOptions) (*companion.Removal, error) {
	b, err := discover.Connect(ctx, source, observer, func(string) {}) // Its warnings are about reading queues.
	if err != nil {
		return nil, err
	}
	defer b.Close()
	removal, err := companion.PlanRemoval(ctx, b, id)
	switch {
	case err != nil:
		return nil, err
	case options.DryRun:
		return removal, removal.Check(options.DiscardUnstored)
	}
	return removal, removal.Apply(ctx, options.DiscardUnstored)
}
