package archive

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// PutRollback is [Backup.SaveRollback] in localDir, or else beside the backup's definitions.
func (b *Backup) PutRollback(ctx context.Context, snapshot []byte, localDir string) (string, error) {
	if localDir == "" {
		return b.SaveRollback(ctx, b.source.Folder.Store, b.RollbackFolder(), snapshot)
	}
	local, err := filesystem.New(localDir)
	if err != nil {
		return "", fmt.Errorf("use rollback_path: %w", err)
	}
	return b.SaveRollback(ctx, local, "", snapshot)
}
