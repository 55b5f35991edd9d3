package archive

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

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

// rewriteManifest edits the stored JSON as a forger would.
func rewriteManifest(t *testing.T, store storage.Store, id string, edit func(*Manifest)) {
	t.Helper()
	var m Manifest
	noError(t, json.Unmarshal(readKey(t, store, id+"/manifest.json"), &m))
	edit(&m)
	putKey(t, store, id+"/manifest.json", must(json.Marshal(m)))
}

func TestUntrustworthyManifestsAreRefused(t *testing.T) {
	t.Parallel()
	setKey := func(key string) func(*Manifest) { return func(m *Manifest) { m.Queues[0].Segments[0].Key = key } }
	for _, forged := range []struct {
		phrase string
		edit   func(*Manifest)
	}{
		{"points outside", setKey("../other/queues/%2f/q/segment-0001.zst")},
		{"points outside", setKey("queues/../../segment-0001.zst")},
		{"points outside", setKey(`queues/..\..\x/q/segment-0001.zst`)},
		{"points outside", setKey("/queues/v/q/segment-0001.zst")},
		{"points outside", func(m *Manifest) { m.Definitions.Key = "manifest.json" }},
		{"negative size", func(m *Manifest) { m.Definitions.SizeBytes = -1 }},
		{"negative count", func(m *Manifest) { m.Queues[0].Segments[0].RecordCount = -1 }},
		{"no SHA-256", func(m *Manifest) { m.Queues[0].Segments[0].Checksum = "" }},
		{"listed twice", func(m *Manifest) { m.Queues = append(m.Queues, Queue{Vhost: "/", Name: "orders", Status: Captured}) }},
		{"listed twice", func(m *Manifest) { m.Queues[0].Segments = append(m.Queues[0].Segments, m.Queues[0].Segments[0]) }},
		{"is unknown", func(m *Manifest) { m.Status = Unfinished }},
		{"format_version 0", func(m *Manifest) { m.FormatVersion = 0 }},
	} {
		store := memory.New()
		b := writeBackup(t, plainArchive(store), "b", WriteOptions{Compression: config.NoCompression}, messages(1))
		rewriteManifest(t, store, "b", forged.edit)
		_, err := b.archive.Open(t.Context(), Ref{ID: "b"})
		wantError(t, err, ErrDamaged, forged.phrase)
		_, err = b.archive.Open(t.Context(), Ref{ID: "b", Checksum: b.Checksum})
		wantError(t, err, ErrChecksum, b.Checksum)
	}
}

func TestHugeManifestsAreRefusedInLittleMemory(t *testing.T) {
	for _, filler := range []string{"{},", "null,", "1,", `"",`} {
		data := []byte(`{"format_version":1,"queues":[` + strings.Repeat(filler, 1<<20) + `{}]}`)
		var err error
		if allocated := allocatedBy(func() { _, err = parseManifest(data) }); allocated > 1<<20 {
			t.Errorf("%s allocated %d bytes", filler, allocated)
		}
		wantError(t, err, ErrDamaged, "far more entries")
	}

	store := memory.New()
	putKey(t, store, "b/manifest.json", nil)
	_, err := plainArchive(hooked{Store: store, describe: func(o *storage.Object) { o.Size = 1 << 40 }}).Open(t.Context(), Ref{ID: "b"})
	wantError(t, err, ErrDamaged, "limit of 128 MiB")
}

func TestTheDensestRealManifestIsAccepted(t *testing.T) {
	t.Parallel()
	queue := must(json.Marshal(Queue{Name: strings.Repeat("{,n", 5), Status: Captured}))
	if tooDense(bytes.Repeat(append(queue, ','), 100_000)) {
		t.Error("a list of empty queues counts as too dense")
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	_, err := parseManifest([]byte(`{"queues": "elsewhere", "format_version": 2}`))
	wantError(t, err, ErrFormat, "format_version 2", "upgrade")
}

func TestTheOriginalToolsBackupsListAndDescribeButDoNotRestore(t *testing.T) {
	t.Parallel()
	store := memory.New()
	putKey(t, store, "old/manifest.json", []byte(originalManifest))
	putKey(t, store, "old/queues/%2f/orders/segment-0001.zst", []byte("RBAK....."))
	a := plainArchive(store)

	entry := must(a.List(t.Context()))[0]
	wantEqual(t, "entry", []any{entry.Status, entry.TotalMessages, entry.FormatVersion}, []any{Complete, int64(5), 0})
	b := must(a.Open(t.Context(), Ref{ID: "old"}))
	wantEqual(t, "messages", b.Manifest.Queues[0].MessageCount, 5)
	wantError(t, b.Restorable(), ErrFormat, "original rabbitmq-backup", "RBAK")
	_, err := b.OpenSegment(t.Context(), b.Manifest.Queues[0].Segments[0], "")
	wantError(t, err, ErrFormat)
	_, err = b.Validate(t.Context(), false)
	wantError(t, err, ErrFormat)
}
