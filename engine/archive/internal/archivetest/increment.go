package archivetest

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// WriteIncrement stores a backup that refers to the segments of the first queue of baseID, and adds records to them.
func WriteIncrement(tb testing.TB, a *archive.Archive, id, baseID string, records []message.Message, edits ...func(*manifest.Manifest)) *archive.Backup {
	tb.Helper()
	ctx := tb.Context()
	base := Must(a.MarkBase(ctx, baseID, DiscardLog))
	defer base.Release(ctx)
	d, entry := a.NewDraft(id, archive.WriteOptions{}), Must(a.Find(ctx, baseID)).Manifest.Queues[0]
	entry.Segments = Must(d.Refer(ctx, base, entry))
	w := d.NewQueueWriter(ctx, entry.Vhost, entry.Name, segment.WriterOptions{FirstSequence: entry.Segments[len(entry.Segments)-1].Sequence + 1})
	defer w.Abort()
	AppendAll(tb, w, records)
	entry.Segments = append(entry.Segments, Must(w.Close())...)
	m := &manifest.Manifest{Status: manifest.Complete, SourceCluster: "rabbit@prod", Queues: []manifest.Queue{entry}}
	for _, edit := range edits {
		edit(m)
	}
	return Must(d.Commit(ctx, m))
}
