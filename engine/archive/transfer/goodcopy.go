package transfer

import (
	"context"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// goodCopiesLeftBehind returns the last good copies in the source of the queues that backup
// falls short of, unless the destination has a good copy that is as new.
func goodCopiesLeftBehind(ctx context.Context, backup *archive.Backup, to storage.Store) manifest.LastGoodCopies {
	inSource := slices.DeleteFunc(catalog.LastGoodCopies(ctx, backup.Folder().Store, backup.Manifest), func(c manifest.LastGoodCopy) bool {
		return c.BackupID == "" && c.SearchError == ""
	})
	if len(inSource) == 0 {
		return nil
	}
	copiedAt := map[string]int64{}
	for _, c := range catalog.LastGoodCopies(ctx, to, backup.Manifest) {
		copiedAt[manifest.QueueKey(c.Vhost, c.Name)] = c.CreatedAt
	}
	return slices.DeleteFunc(inSource, func(c manifest.LastGoodCopy) bool {
		return c.BackupID != "" && copiedAt[manifest.QueueKey(c.Vhost, c.Name)] >= c.CreatedAt
	})
}
