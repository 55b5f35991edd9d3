package archive

import (
	"context"
	"errors"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// SplitOpener opens a segment that a [segment.Splitter] made.
type SplitOpener func(context.Context, manifest.Segment) (*segment.Reader, error)

// Compose returns a backup that exists only in this process. The objects of m are in the
// folder of b, or in the folder that their StoredIn names, or else come from open.
func (b *Backup) Compose(m *manifest.Manifest, checksum string, open SplitOpener) *Backup {
	return &Backup{ID: b.ID, Manifest: m, Checksum: checksum, source: b.source, openSplit: open}
}

func isSplit(object manifest.Object) bool { return strings.HasPrefix(object.Key, segment.SplitFolder) }

// IDs returns the names of the folders that may hold a backup.
func (a *Archive) IDs(ctx context.Context) ([]string, error) { return folder.IDs(ctx, a.store) }

// Has reports whether a backup has a manifest, without reading it.
func (a *Archive) Has(ctx context.Context, id string) (bool, error) {
	_, err := a.source(id).Folder.StatManifest(ctx)
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
