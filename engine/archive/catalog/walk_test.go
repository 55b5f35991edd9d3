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
	found, err := NewReusableQueues(NewSeries(at.Plain(pruning), seriesOf(parked.Manifest))).Find(t.Context(), "/", "orders")
	at.NoError(t, err)
	at.WantEqual(t, "backup", found.BackupID, "old")
}

func TestAJobListsItsSeriesOnce(t *testing.T) {
	t.Parallel()
	store := memory.New()
	storeAs(t, at.Plain(store), "whole", 1, "q")
	storeAs(t, at.Plain(store), "short", 2, "q=unread")
	short, listings := at.Must(at.Plain(store).Find(t.Context(), "short")).Manifest, 0
	series := NewSeries(intercept(store, func(request, _ string) error {
		if request == "folders" {
			listings++
		}
		return nil
	}), seriesOf(short))
	at.Must(NewReusableQueues(series).Find(t.Context(), "/", "q"))
	at.WantEqual(t, "the good copy", series.LastGoodCopies(t.Context(), short)[0].BackupID, "whole")
	at.WantEqual(t, "listings", listings, 1)
}
