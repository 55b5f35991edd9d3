package manifest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestHugeManifestsAreRefusedInLittleMemory(t *testing.T) {
	for _, filler := range []string{"{},", "null,", "1,", `"",`} {
		data := []byte(`{"format_version":1,"queues":[` + strings.Repeat(filler, 1<<20) + `{}]}`)
		var err error
		if allocated := at.AllocatedBy(func() { _, err = manifest.Parse(data) }); allocated > 1<<20 {
			t.Errorf("%s allocated %d bytes", filler, allocated)
		}
		at.WantError(t, err, archive.ErrDamaged, "far more entries")
	}
}

func TestTheDensestRealManifestIsAccepted(t *testing.T) {
	t.Parallel()
	queue := at.Must(json.Marshal(manifest.Queue{Name: strings.Repeat("{,n", 5), Status: manifest.Captured}))
	if manifest.TooDense(bytes.Repeat(append(queue, ','), 100_000), 0) {
		t.Error("a list of empty queues counts as too dense")
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	_, err := manifest.Parse([]byte(`{"queues": "elsewhere", "format_version": 3}`))
	at.WantError(t, err, manifest.ErrFormat, "format_version 3", "upgrade")
}

func TestIsRunningNeedsTheFormatTheStatusAndTheJob(t *testing.T) {
	t.Parallel()
	for stored, want := range map[string]bool{
		`{"format_version": 1, "status": "running", "labels": {"a": "b"}, "fingerprint": "mine", "queues": [`:   true,
		`{"format_version": 1, "status": "running", "labels": {"fingerprint": "mine"}, "fingerprint": "other"}`: false,
		`{"format_version": 1, "status": "complete", "fingerprint": "mine"}`:                                    false,
		`{"format_version": 3, "status": "running", "fingerprint": "mine"}`:                                     false,
		`{"format_version": 1, "status": "running"}`:                                                            false,
		`["format_version", 1, "status", "running", "fingerprint", "mine"]`:                                     false,
		``: false,
	} {
		at.WantEqual(t, stored, manifest.IsRunning(strings.NewReader(stored), "mine"), want)
	}
}

func TestNoChangedByteLeavesASummary(t *testing.T) {
	t.Parallel()
	store := memory.New()
	at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{}, at.Messages(2))
	data := at.ReadKey(t, store, "b/manifest.json")
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		for _, changed := range [][]byte{flipped, data[:i]} {
			if summary, _ := manifest.ParseSummary(changed); summary != nil {
				t.Fatalf("a change at byte %d went unnoticed", i)
			}
		}
	}
}

func FuzzManifest(f *testing.F) {
	store := memory.New()
	at.WriteBackup(f, at.Plain(store), "b", archive.WriteOptions{}, at.Messages(2))
	f.Add(at.Must(json.Marshal(at.Must(manifest.Parse(at.ReadKey(f, store, "b/manifest.json"))))))
	f.Add([]byte(`{"backup_id": "original", "created_at": 1, "queues": [{"name": "q"}]}`))
	f.Add([]byte(`{"format_version": 3}`))
	f.Add(at.ReadKey(f, store, "b/manifest.json"))

	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := manifest.Parse(data)
		if summary, checksum := manifest.ParseSummary(data); summary != nil {
			at.NoError(t, err)
			at.WantEqual(t, "summary and checksum", []any{summary, checksum}, []any{m.Summary(), manifest.Checksum(data)})
		}
		if err != nil {
			if !errors.Is(err, manifest.ErrFormat) {
				at.WantError(t, err, archive.ErrDamaged)
			}
			return
		}
		if m.FromOriginalTool() {
			return
		}
		for _, object := range m.Objects() {
			at.NoError(t, storage.CheckKey("b/"+object.Key))
		}
		at.WantEqual(t, "contradictions once derived", at.Must(manifest.Parse(at.Must(m.Derive().Encode()))).Contradictions(), nil)
	})
}
