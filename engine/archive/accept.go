package archive

import (
	"context"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

// Accept records that a job with these allow_partial_queues has adopted the backup. From then
// on, whoever opens the backup finds its queues marked as that job would have marked them.
func (b *Backup) Accept(ctx context.Context, patterns []string) error {
	if !slices.ContainsFunc(b.Manifest.Queues, func(q manifest.Queue) bool { return q.Accepted != q.AcceptedBy(patterns) }) {
		return nil
	}
	if err := b.source.Folder.PutAcceptance(ctx, folder.Acceptance{CreatedAt: b.Manifest.CreatedAt, Patterns: patterns}); err != nil {
		return fmt.Errorf("backup %q is already finished, and the change of allow_partial_queues could not be recorded: %w. "+
			"Allow the job to write to that key, and run it again", b.ID, err)
	}
	return nil
}
