package catalog

import (
	"context"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestReuseSkipsABackupThatWasPrunedAfterTheListing(t *testing.T) {
	t.Parallel()
	store := memory.New()
	parked := at.WriteBackup(t, at.Plain(store), "old", archive.WriteOptions{}, at.Messages(1), func(m *manifest.Manifest) {
		m.CreatedAt, m.Queues[0].Position = 1, &manifest.Position{Index: 1}
	})
	at.WriteBackup(t, at.Plain(store), "new", archive.WriteOptions{}, at.Messages(1))
	reads := 0
	pruning := at.Hooked{Store: store, Before: func(ctx context.Context, _, key string) error {
		if key == "new/"+manifest.FileName {
			if reads++; reads == 2 {
				return store.Delete(ctx, key)
			}
		}
		return nil
	}}
	found, err := NewReusableQueues(at.Plain(pruning), seriesOf(parked.Manifest)).Find(t.Context(), "/", "orders")
	at.NoError(t, err)
	at.WantEqual(t, "backup", found.BackupID, "old")
}
