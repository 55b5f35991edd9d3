package archive_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

const originalManifest = `{
  "backup_id": "old", "created_at": 1700000000000, "completed_at": 1700000060000,
  "source_cluster": "rabbit@old", "rabbitmq_version": "4.0.0", "backup_tool_version": "0.1.0",
  "total_messages": 5, "total_bytes": 9, "total_segments": 1,
  "queues": [{
    "name": "orders", "vhost": "/", "queue_type": "quorum", "message_count": 5,
    "first_message_timestamp": null, "last_message_timestamp": null,
    "segments": [{"key": "queues/%2f/orders/segment-0001.zst", "sequence": 1, "record_count": 5, "size_bytes": 9, "checksum": "abc"}]
  }]
}`

func TestUntrustworthyManifestsAreRefused(t *testing.T) {
	t.Parallel()
	setKey := func(key string) func(*manifest.Manifest) {
		return func(m *manifest.Manifest) { m.Queues[0].Segments[0].Key = key }
	}
	for _, forged := range []struct {
		phrase string
		edit   func(*manifest.Manifest)
	}{
		{"points outside", setKey("../other/queues/%2f/q/segment-0001.zst")},
		{"points outside", setKey("queues/../../segment-0001.zst")},
		{"points outside", setKey(`queues/..\..\x/q/segment-0001.zst`)},
		{"points outside", setKey("/queues/v/q/segment-0001.zst")},
		{"points outside", func(m *manifest.Manifest) { m.Definitions.Key = "manifest.json" }},
		{"negative size", func(m *manifest.Manifest) { m.Definitions.SizeBytes = -1 }},
		{"negative count", func(m *manifest.Manifest) { m.Queues[0].Segments[0].RecordCount = -1 }},
		{"no SHA-256", func(m *manifest.Manifest) { m.Queues[0].Segments[0].Checksum = "" }},
		{"listed twice", func(m *manifest.Manifest) {
			m.Queues = append(m.Queues, manifest.Queue{Vhost: "/", Name: "orders", Status: manifest.Captured})
		}},
		{"listed twice", func(m *manifest.Manifest) {
			m.Queues[0].Segments = append(m.Queues[0].Segments, m.Queues[0].Segments[0])
		}},
		{"is unknown", func(m *manifest.Manifest) { m.Status = manifest.Unfinished }},
		{"format_version 0", func(m *manifest.Manifest) { m.FormatVersion = 0 }},
	} {
		store := memory.New()
		b := at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{Compression: config.NoCompression}, at.Messages(1))
		at.RewriteManifest(t, store, "b", forged.edit)
		_, err := at.Plain(store).Open(t.Context(), archive.Ref{ID: "b"})
		at.WantError(t, err, archive.ErrDamaged, forged.phrase)
		_, err = at.Plain(store).Open(t.Context(), archive.Ref{ID: "b", Checksum: b.Checksum})
		at.WantError(t, err, archive.ErrChecksum, b.Checksum)
	}
}

func TestTheOriginalToolsBackupsListAndDescribeButDoNotRestore(t *testing.T) {
	t.Parallel()
	store := memory.New()
	at.PutKey(t, store, "old/manifest.json", []byte(originalManifest))
	at.PutKey(t, store, "old/queues/%2f/orders/segment-0001.zst", []byte("RBAK....."))
	a := at.Plain(store)

	entry := at.Must(catalog.List(t.Context(), a))[0]
	at.WantEqual(t, "entry", []any{entry.Status, entry.TotalMessages, entry.FormatVersion}, []any{manifest.Complete, int64(5), 0})
	b := at.Must(a.Open(t.Context(), archive.Ref{ID: "old"}))
	at.WantEqual(t, "messages", b.Manifest.Queues[0].MessageCount, 5)
	at.WantError(t, b.Restorable(), manifest.ErrFormat, "original rabbitmq-backup", "RBAK")
	_, err := b.OpenSegment(t.Context(), b.Manifest.Queues[0].Segments[0], "")
	at.WantError(t, err, manifest.ErrFormat)
	_, err = b.Validate(t.Context(), false)
	at.WantError(t, err, manifest.ErrFormat)
}

func TestAManifestAboveTheSizeLimitIsNotRead(t *testing.T) {
	t.Parallel()
	store := memory.New()
	at.PutKey(t, store, "b/manifest.json", nil)
	_, err := at.Plain(at.Hooked{Store: store, Describe: func(o *storage.Object) { o.Size = 1 << 40 }}).Open(t.Context(), archive.Ref{ID: "b"})
	at.WantError(t, err, archive.ErrDamaged, "limit of 128 MiB")
}
