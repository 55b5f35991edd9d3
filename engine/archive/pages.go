package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// putPage stores a part of the manifest. Like the manifest, it is never encrypted.
func (d *Draft) putPage(ctx context.Context, page []byte) (manifest.Object, error) {
	data, _, err := segment.PackDocument(page, segment.Recipients{})
	if err != nil {
		return manifest.Object{}, err
	}
	object := manifest.Object{Key: manifest.PageKey(data), SizeBytes: int64(len(data)), Checksum: manifest.Checksum(data), UncompressedBytes: int64(len(page))}
	// The key is a digest, so a page that exists is this page.
	if err := storage.CreateBytes(ctx, d.source.Folder.Store, d.source.Folder.Key(object.Key), data); err != nil && !errors.Is(err, storage.ErrExists) {
		return manifest.Object{}, fmt.Errorf("store a page: %w", err)
	}
	return object, nil
}

// readPages completes a parsed manifest. It returns storage.ErrNotFound if the backup is deleted meanwhile.
func readPages(ctx context.Context, source segment.Source, m *manifest.Manifest) error {
	if len(m.Pages) == 0 {
		return nil
	}
	pages := make([]manifest.Page, len(m.Pages))
	err := parallel.Each(ctx, parallel.Requests, m.Pages, func(ctx context.Context, i int, object manifest.Object) (err error) {
		var data bytes.Buffer
		if err = source.ReadDocument(ctx, object, &data); err == nil {
			pages[i], err = manifest.ParsePage(object, data.Bytes())
		}
		return err
	})
	if errors.Is(err, ErrDamaged) {
		if _, statErr := source.Folder.StatManifest(ctx); statErr != nil {
			return statErr
		}
	}
	if err != nil {
		return err
	}
	return m.AddPages(pages)
}
