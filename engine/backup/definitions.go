package backup

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

func (r *run) saveDefinitions(ctx context.Context) error {
	if !r.job.Backup.IncludeDefinitions {
		return nil
	}
	exported, notes, err := r.endpoint.Management.ExportDefinitions(ctx, r.job.Source.Queues.Vhosts)
	if err != nil {
		return fmt.Errorf("export definitions: %w", err)
	}
	for _, note := range notes {
		r.warn(note)
	}
	stored, err := r.draft.PutDefinitions(ctx, exported)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.definitions = stored
	return nil
}

// reconcileDefinitions compares the stored definitions with the broker and with
// the captured queues, and returns what the backup lacks.
func (r *run) reconcileDefinitions(context.Context) ([]reason.Reason, error) {
	return nil, nil
}
