package archive

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// StoredQueue is a queue's entry in a finished backup.
type StoredQueue struct {
	BackupID string
	Entry    manifest.Queue

	source segment.Source
}

// StoredQueue returns one of the backup's entries in a form that does not keep the whole manifest in memory.
func (b *Backup) StoredQueue(entry manifest.Queue) *StoredQueue {
	return &StoredQueue{BackupID: b.ID, Entry: entry, source: b.source}
}

// CheckReusable returns why [Draft.CopyQueue] would refuse the segments. It writes nothing.
func (q *StoredQueue) CheckReusable(ctx context.Context) error {
	return q.source.CheckReusable(ctx, q.Entry.Segments)
}

// CopyQueue puts the segments of an earlier backup in the same store into this backup's own folder.
// It fails unless they match their checksums and are encrypted to this run's recipients.
func (d *Draft) CopyQueue(ctx context.Context, earlier *StoredQueue) ([]manifest.Segment, error) {
	own := d.source.Folder
	if copiesAreLinks(own) {
		// With only old files in its folder, this backup would look abandoned to a prune.
		if err := storage.PutBytes(ctx, own.Store, own.Key(manifest.LinkMarker), nil); err != nil {
			return nil, err
		}
	}
	return d.writers.Copy(ctx, earlier.source.Folder, earlier.Entry)
}

// removeLinkMarker ignores errors, because a marker that stays is deleted with its backup.
func removeLinkMarker(ctx context.Context, finished folder.Folder) {
	if copiesAreLinks(finished) {
		_ = finished.Delete(ctx, manifest.LinkMarker)
	}
}

func copiesAreLinks(backup folder.Folder) bool {
	copier, ok := backup.Store.(storage.Copier)
	return ok && copier.CopiesAreLinks()
}
