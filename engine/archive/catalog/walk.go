package catalog

import (
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// walk opens listed backups one at a time, so that only one manifest is in memory.
type walk struct {
	backups  *archive.Archive
	unopened []Entry
}

// next returns nil after the last backup. It skips a backup that was deleted after it was listed.
func (w *walk) next(ctx context.Context) (*archive.Backup, error) {
	for len(w.unopened) > 0 {
		id := w.unopened[0].ID
		w.unopened = w.unopened[1:]
		backup, err := w.backups.Find(ctx, id)
		if !errors.Is(err, archive.ErrNotFound) && !errors.Is(err, storage.ErrNotFound) {
			return backup, err
		}
	}
	return nil, nil
}
