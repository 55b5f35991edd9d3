package engine

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// RemoveJournalRequest names a journal by the job that keeps it.
type RemoveJournalRequest struct {
	backup.RemovalOptions

	Job config.Job `json:"job"`
	// JournalID names any journal on the job's broker instead. Only the job's source is then used.
	JournalID string `json:"journal_id,omitempty"`
}

// RemoveJournal removes a journal's companion queues, policy and exchange from the broker.
// It refuses while the job runs. With a refusal, it also returns what it found.
func RemoveJournal(ctx context.Context, req RemoveJournalRequest, observer event.Observer) (*companion.Removal, error) {
	if req.JournalID == "" {
		req.Job.Mode = config.ModeBackup
		store, err := openStore(ctx, req.Job, config.Job.Validate)
		if err != nil {
			return nil, err
		}
		return backup.RemoveJournal(ctx, req.Job, store, observer, req.RemovalOptions)
	}
	id, err := companion.ParseID(req.JournalID)
	if err != nil {
		return nil, err
	}
	if err := req.Job.ValidateSource(); err != nil {
		return nil, err
	}
	return backup.RemoveJournalByID(ctx, req.Job.Source, id, observer, req.RemovalOptions)
}
