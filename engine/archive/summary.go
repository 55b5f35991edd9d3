package archive

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Summary is a backup as a list shows it.
type Summary struct {
	*manifest.Summary

	// Checksum is the manifest's.
	Checksum string
}

// Summary returns the backup as a list shows it.
func (b *Backup) Summary() Summary { return Summary{b.Manifest.Summary(), b.Checksum} }

// Summarize is the Summary of what [Archive.Load] returns, with the same errors. It
// verifies every byte of the manifest and its pages, and parses them only where it must.
func (a *Archive) Summarize(ctx context.Context, id string, stored storage.Object) (Summary, error) {
	data, err := a.readManifest(ctx, stored)
	if err != nil {
		return Summary{}, err
	}
	if summary, checksum := manifest.ParseSummary(data); summary != nil && a.confirms(ctx, id, summary) {
		return Summary{summary, checksum}, nil
	}
	backup, err := a.parse(ctx, Ref{ID: id}, data)
	if err != nil {
		return Summary{}, err
	}
	return backup.Summary(), nil
}

// confirms reports whether the backup's pages are whole, and no later acceptance has outdated the summary.
func (a *Archive) confirms(ctx context.Context, id string, summary *manifest.Summary) bool {
	backup := a.source(id).Folder
	if summary.Status == manifest.Partial && backup.MayHaveAcceptance(ctx) {
		return false
	}
	return parallel.Each(ctx, parallel.Requests, summary.Pages, func(ctx context.Context, _ int, page manifest.Object) error {
		return backup.Verify(ctx, page, nil)
	}) == nil
}
