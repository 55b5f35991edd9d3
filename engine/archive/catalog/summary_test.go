package catalog

import (
	"bytes"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestSummariesListWhatWholeManifestsDo(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), memory.New()
	public, _ := at.NewKey()
	a := at.Must(archive.New(store, public))
	wantSameEntries := func() {
		t.Helper()
		at.WantEqual(t, "entries", at.Must(List(ctx, a)), at.Must(list(ctx, a, listOptions{depth: wholeManifest})))
	}
	storeAs(t, a, "accepted", 1, "q dead=accepted")
	storeAs(t, a, "accepted-later", 2, "q dead=unread")
	storeAs(t, a, "lacking", 3, "q lacks=unreconciled vhost=v")
	at.NoError(t, at.Must(a.Find(ctx, "accepted-later")).Accept(ctx, []string{"dead"}))
	at.WriteBackup(t, a, "drained", archive.WriteOptions{}, at.Messages(2), func(m *manifest.Manifest) {
		m.Queues[0].Drained, m.Labels, m.Selection = true, map[string]string{"summary": ",\n  \"summary\": {}"}, config.Selection{Include: []string{"o*"}}
	})
	paged := at.WriteBackup(t, a, "paged", archive.WriteOptions{MaxBytes: 1, Compression: config.NoCompression}, at.Messages(260),
		func(m *manifest.Manifest) { m.Status = manifest.Running })
	at.WriteBackup(t, a, "base", archive.WriteOptions{}, at.Messages(2))
	at.WriteIncrement(t, a, "increment", "base", at.Messages(1))
	for id := range statuses(t, a) {
		summary, _ := manifest.ParseSummary(at.ReadKey(t, store, id+"/manifest.json"))
		at.WantEqual(t, id+" has a summary", summary != nil, true)
	}
	wantSameEntries()

	at.NoError(t, store.Delete(ctx, "base/manifest.json"))
	at.FlipBit(t, store, "paged/"+paged.Manifest.Pages[0].Key, 100)
	broken := bytes.Replace(at.ReadKey(t, store, "lacking/manifest.json"), []byte(`"key": "queues/`), []byte(`"key": "../ues/`), 1)
	at.PutKey(t, store, "lacking/manifest.json", broken)
	wantSameEntries()
	found := statuses(t, a)
	at.WantEqual(t, "damaged backups", []manifest.Status{found["paged"], found["lacking"]}, []manifest.Status{manifest.Unreadable, manifest.Unreadable})
}
