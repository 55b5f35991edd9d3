package archive_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// grow appends entries of segments that are not stored, which a running manifest does not check.
func grow(list []manifest.Segment, folder, contents string, n int) []manifest.Segment {
	for range n {
		sequence := len(list) + 1
		object := manifest.Object{Key: folder + manifest.SegmentName(sequence), SizeBytes: 1, Checksum: manifest.Checksum([]byte(contents))}
		list = append(list, manifest.Segment{Object: object, Sequence: sequence, RecordCount: 1, ArrivedAt: &manifest.Range{}})
	}
	return list
}

func TestARunningManifestOpensWholeHoweverItsListsHaveChanged(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		backups := at.Plain(memory.New())
		draft := backups.NewDraft("live", archive.WriteOptions{})
		lists := map[string][]manifest.Segment{}
		for step := range rapid.IntRange(1, 4).Draw(r, "steps") {
			name := rapid.SampledFrom([]string{"", "a", "journal"}).Draw(r, "list")
			folder := manifest.QueueFolder("/", name)
			if name == "journal" {
				folder = manifest.JournalFolder
			}
			switch rapid.SampledFrom([]string{"append", "append", "replace", "remove"}).Draw(r, "change") {
			case "remove":
				delete(lists, name)
			case "replace":
				lists[name] = nil
				fallthrough
			default:
				lists[name] = grow(lists[name], folder, fmt.Sprint(step), rapid.SampledFrom([]int{1, 255, 256}).Draw(r, "segments"))
			}
			m := &manifest.Manifest{Status: manifest.Running}
			for name, list := range lists {
				if name == "journal" {
					m.Journal = &manifest.Journal{Segments: list}
				} else {
					m.Queues = append(m.Queues, manifest.Queue{Vhost: "/", Name: name, Segments: list})
				}
			}
			committed := at.Must(draft.Commit(t.Context(), m))
			opened := at.Must(backups.Open(t.Context(), archive.Ref{ID: "live", Checksum: committed.Checksum})).Manifest
			if !slices.EqualFunc(opened.Contents(), m.Derive().Contents(), func(a, b manifest.Object) bool { return a.Key == b.Key && a.Checksum == b.Checksum }) {
				r.Fatalf("opened %d segments that differ from the %d committed", len(opened.Contents()), len(m.Contents()))
			}
			at.WantEqual(t, "contradictions", opened.Contradictions(), nil)
		}
	})
}

func TestARunningManifestStaysSmall(t *testing.T) {
	t.Parallel()
	store := memory.New()
	draft := at.Plain(store).NewDraft("live", archive.WriteOptions{})
	m := &manifest.Manifest{Status: manifest.Running, Queues: []manifest.Queue{{Vhost: "/", Name: "events"}}}
	commit := func(added int) (version, size int) {
		m.Queues[0].Segments = grow(m.Queues[0].Segments, manifest.QueueFolder("/", "events"), "", added)
		return at.Must(draft.Commit(t.Context(), m)).Manifest.FormatVersion, len(at.ReadKey(t, store, "live/manifest.json"))
	}
	version, largest := commit(255)
	at.WantEqual(t, "version without pages", version, 1)
	for _, added := range []int{1, 9000, 100, 100, 100} {
		if version, size := commit(added); version != 2 || size > largest {
			t.Errorf("with %d segments the manifest has version %d and %d bytes, and had %d with 255", len(m.Queues[0].Segments), version, size, largest)
		}
	}
}

func TestPagesAreVerifiedLikeTheManifest(t *testing.T) {
	t.Parallel()
	public, private := at.NewKey()
	store, records := memory.New(), at.Messages(260)
	draft := at.Must(archive.New(store, public)).NewDraft("live", archive.WriteOptions{MaxBytes: 1, Compression: config.NoCompression})
	m := &manifest.Manifest{Status: manifest.Running, Queues: []manifest.Queue{at.WriteQueue(t, draft, "events", records)}}
	at.Must(draft.Commit(t.Context(), m))
	m.Status = manifest.Complete
	finished := at.Must(draft.Commit(t.Context(), m))
	at.NoError(t, draft.DiscardUnencrypted(t.Context(), finished))
	at.WantRecords(t, at.Must(archive.New(store, private)), "live", records)
	at.WantEqual(t, "valid", at.Must(finished.Validate(t.Context(), true)).Valid, true)

	page := "live/" + finished.Manifest.Pages[0].Key
	at.FlipBit(t, store, page, 100)
	_, err := at.Plain(store).Open(t.Context(), archive.Ref{ID: "live"})
	at.WantError(t, err, archive.ErrDamaged, ".pages/", "checksum")

	pruning := at.Hooked{Store: store, Before: func(ctx context.Context, _, key string) error {
		if key == page {
			at.NoError(t, store.Delete(ctx, "live/manifest.json"))
			at.NoError(t, store.Delete(ctx, page))
		}
		return nil
	}}
	_, err = at.Plain(pruning).Open(t.Context(), archive.Ref{ID: "live"})
	at.WantError(t, err, storage.ErrNotFound)
}

func FuzzPage(f *testing.F) {
	const segment = `"size_bytes": 1, "checksum": "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"`
	f.Add([]byte(`[{"vhost": "v", "name": "q", "segments": [{"key": "queues/v/q/segment-0001", "stored_in": "b", ` + segment + `}]}]`))
	f.Add([]byte(`[{"journal": true, "segments": [{"key": "queues/.journal/segment-0001", "arrived_at": {}, "queues": "AQ==", ` + segment + `}]}]`))
	f.Add([]byte(`[{"name": "unlisted"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m := &manifest.Manifest{
			FormatVersion: 2, Status: manifest.Running, Journal: &manifest.Journal{},
			Queues: []manifest.Queue{{Vhost: "v", Name: "q", Status: manifest.Captured}},
		}
		page, err := manifest.ParsePage(manifest.Object{}, data)
		if err == nil {
			err = m.AddPages([]manifest.Page{page})
		}
		if err != nil {
			at.WantError(t, err, archive.ErrDamaged)
			return
		}
		for _, object := range m.Objects() {
			at.NoError(t, storage.CheckKey(object.StoredIn+"b/"+object.Key))
		}
		at.WantEqual(t, "objects once encoded", len(at.Must(manifest.Parse(at.Must(m.Encode()))).Objects()), len(m.Objects()))
	})
}
