package backup

import (
	"context"
	"fmt"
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
