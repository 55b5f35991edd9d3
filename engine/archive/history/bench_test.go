package history_test

import (
	"fmt"
	"log/slog"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/history"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// BenchmarkWindow plans and spools the same messages from one queue and from many. The times should be alike.
func BenchmarkWindow(b *testing.B) {
	const count, size = 200_000, 1024
	for _, queues := range []int{1, 500} {
		b.Run(fmt.Sprint("queues=", queues), func(b *testing.B) {
			backups, noise := at.Plain(at.Must(filesystem.New(b.TempDir()))), at.Noise(4<<20)
			draft, journal := backups.NewDraft("live", archive.WriteOptions{}), new(manifest.Journal)
			writer := draft.NewJournalWriter(b.Context(), segment.WriterOptions{})
			for i := range count {
				at.NoError(b, writer.Append(&message.Message{
					Kind: message.FromQueue, Queue: uint32(i%queues + 1), Earliest: at.Epoch, CapturedAt: at.Epoch, Body: noise[i*size%len(noise):][:size],
				}))
			}
			journal.Segments = at.Must(writer.Close())
			for i := range queues {
				journal.Queues = append(journal.Queues, manifest.JournaledQueue{Vhost: "/", Name: fmt.Sprint(i), Covered: manifest.Range{First: at.Epoch, Last: at.Epoch}})
			}
			at.Must(draft.Commit(b.Context(), &manifest.Manifest{CreatedAt: at.Epoch, Journal: journal}))

			for _, willLoad := range []bool{false, true} {
				for name, selected := range map[string]int64{"*": count, "0": count / int64(queues)} {
					b.Run(fmt.Sprintf("select=%s/onePass=%v", name, willLoad), func(b *testing.B) {
						b.SetBytes(count * size)
						for b.Loop() {
							h := at.Must(history.Open(b.Context(), backups, history.Request{
								ID: "live", Queues: config.Selection{Include: []string{name}}, WillLoad: willLoad, SpoolDir: b.TempDir(), Log: slog.Default(),
							}))
							at.NoError(b, h.Load(b.Context()))
							at.WantEqual(b, "messages", h.Backup.Manifest.TotalMessages, selected)
							h.Close()
						}
					})
				}
			}
		})
	}
}
