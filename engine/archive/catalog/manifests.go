package catalog

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// manifestBytesAtOnce bounds the manifests that are decoded together.
const manifestBytesAtOnce = 32 << 20

// manifestRead is the outcome of reading one folder's manifest.
type manifestRead struct {
	id      string
	stored  storage.Object
	summary archive.Summary
	// whole is nil if only the summary was read.
	whole *manifest.Manifest
	err   error
}

// depth says how much of each manifest is parsed.
type depth bool

const (
	summaryOnly   depth = false
	wholeManifest depth = true
)

func (r *manifestRead) load(ctx context.Context, backups *archive.Archive, depth depth) (err error) {
	if depth == summaryOnly {
		r.summary, err = backups.Summarize(ctx, r.id, r.stored)
		return err
	}
	backup, err := backups.Load(ctx, archive.Ref{ID: r.id}, r.stored)
	if err == nil {
		r.summary, r.whole = backup.Summary(), backup.Manifest
	}
	return err
}

func (r manifestRead) absent() bool { return errors.Is(r.err, storage.ErrNotFound) }

// unreadable is a manifest that is damaged, archived or of a newer format. Reading it again would not help.
func (r manifestRead) unreadable() bool {
	return errors.Is(r.err, manifest.ErrDamaged) || errors.Is(r.err, manifest.ErrFormat)
}

// readManifests passes each folder's manifest to visit, unless skip says otherwise, and returns the
// sorted ids of all the folders. Both functions are called for many folders at once.
func readManifests(ctx context.Context, backups *archive.Archive, depth depth,
	skip func(id string, stored storage.Object) bool, visit func(manifestRead) error,
) ([]string, error) {
	ids, err := folder.IDs(ctx, backups.Store())
	if err != nil {
		return nil, err
	}
	memory := semaphore.NewWeighted(manifestBytesAtOnce)
	return ids, parallel.Each(ctx, parallel.Requests, ids, func(ctx context.Context, _ int, id string) error {
		read := manifestRead{id: id}
		if read.stored, read.err = folderOf(backups, id).StatManifest(ctx); read.err != nil {
			return visit(read)
		}
		if skip(id, read.stored) {
			return nil
		}
		weight := min(read.stored.Size, manifestBytesAtOnce)
		if err := memory.Acquire(ctx, weight); err != nil {
			return err
		}
		defer memory.Release(weight)
		read.err = read.load(ctx, backups, depth)
		return visit(read)
	})
}
