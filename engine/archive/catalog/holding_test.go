package catalog

import (
	"testing"

	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

func TestASearchForQueuesCoversTheJournalAndNamesUnreadableBackups(t *testing.T) {
	store := at.Must(filesystem.New(t.TempDir()))
	backups, nightly := at.Plain(store), map[string]string{"schedule": "nightly"}
	orders := []manifest.Queue{{Vhost: "/", Name: "audit"}, {Vhost: "/", Name: "orders", Status: manifest.Unread}}
	at.CommitEmpty(t, backups, "unlabelled", manifest.Manifest{Queues: orders})
	at.CommitEmpty(t, backups, "without", manifest.Manifest{Labels: nightly, Queues: orders[:1]})
	at.CommitEmpty(t, backups, "cycle", manifest.Manifest{Labels: nightly, Queues: orders, Journal: &manifest.Journal{
		Queues: []manifest.JournaledQueue{{Vhost: "/", Name: "orders-new"}, {Vhost: "/", Name: "orders"}},
	}})
	at.NoError(t, storage.CreateBytes(t.Context(), store, "broken/"+manifest.FileName, []byte("{")))

	search := at.Must(FindQueues(t.Context(), backups, nightly, []string{"orders*"}))
	at.WantEqual(t, "backups", []int{len(search.Holdings), len(search.Unreadable)}, []int{1, 1})
	at.WantEqual(t, "queues", search.Holdings[0].Queues, []HeldQueue{
		{Vhost: "/", Name: "orders", Snapshot: &manifest.Depth{Status: manifest.Unread}, JournaledMessages: new(int64)},
		{Vhost: "/", Name: "orders-new", JournaledMessages: new(int64)},
	})
	at.WantEqual(t, "names", search.Names, []string{"audit", "orders", "orders-new"})
}
