package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// manifestBytesAtOnce bounds the manifests that a listing decodes together.
const manifestBytesAtOnce = 16 << 20

// List returns every backup, newest first. It fails rather than leave one out.
func List(ctx context.Context, backups *archive.Archive) ([]Entry, error) {
	ids, err := folder.IDs(ctx, backups.Store())
	entries := make([]Entry, len(ids))
	if err == nil {
		memory := semaphore.NewWeighted(manifestBytesAtOnce)
		err = parallel.Each(ctx, parallel.Requests, ids, func(ctx context.Context, i int, id string) (err error) {
			entries[i], err = describe(ctx, backups, id, memory)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.ID == "" })
	slices.SortFunc(entries, newestFirst)
	return entries, nil
}

func folderOf(backups *archive.Archive, id string) folder.Folder {
	return folder.Folder{Store: backups.Store(), ID: id}
}

// describe returns the zero Entry for a folder that is not a backup.
func describe(ctx context.Context, backups *archive.Archive, id string, memory *semaphore.Weighted) (Entry, error) {
	stored, err := folderOf(backups, id).StatManifest(ctx)
	var backup *archive.Backup
	if err == nil {
		weight := min(stored.Size, manifestBytesAtOnce)
		if err := memory.Acquire(ctx, weight); err != nil {
			return Entry{}, err
		}
		defer memory.Release(weight)
		backup, err = backups.Load(ctx, archive.Ref{ID: id}, stored)
	}

	modified := stored.Modified.UnixMilli()
	switch damage, damaged := errors.AsType[*manifest.Damage](err); {
	case errors.Is(err, storage.ErrNotFound):
		return describeUnfinished(ctx, folderOf(backups, id))
	case damaged, errors.Is(err, manifest.ErrFormat):
		return Entry{
			ID: id, Status: manifest.Unreadable, Problem: err.Error(), Damaged: damaged && damage.Kind != manifest.Archived,
			CreatedAt: modified, ModifiedAt: modified,
		}, nil
	case err != nil:
		return Entry{}, err
	}
	m := backup.Manifest
	entry := Entry{
		ID:               backup.ID,
		Status:           m.Status,
		CreatedAt:        m.CreatedAt,
		CompletedAt:      m.CompletedAt,
		ModifiedAt:       modified,
		FormatVersion:    m.FormatVersion,
		SourceCluster:    m.SourceCluster,
		RabbitMQVersion:  m.RabbitMQVersion,
		Labels:           m.Labels,
		ManifestChecksum: backup.Checksum,
		Series:           seriesOf(m),
		Encrypted:        slices.ContainsFunc(m.Objects(), manifest.Object.Encrypted),
		TotalQueues:      len(m.Queues),
		TotalMessages:    m.TotalMessages,
		TotalBytes:       m.TotalBytes,
		TotalSegments:    m.TotalSegments,
		UnseenMessages:   m.Unseen(),
		Lacks:            m.Lacks,
		Accepted:         m.OnlyAcceptedShortfalls(),
	}
	entry.Misdated = entry.datedAfter(time.Now().UnixMilli())
	return entry, nil
}

// SeriesOf returns the [Entry.Series] of the backups that a job takes of a cluster.
func SeriesOf(cluster string, job config.Job) string {
	return seriesOf(&manifest.Manifest{FormatVersion: manifest.FormatVersion, SourceCluster: cluster, Selection: job.Source.Queues, Labels: job.Labels})
}

func seriesOf(m *manifest.Manifest) string {
	return config.Fingerprint(m.SourceCluster, m.Selection, m.Labels, m.FromOriginalTool())
}

func describeUnfinished(ctx context.Context, backup folder.Folder) (Entry, error) {
	objects, err := backup.Contents(ctx)
	if err != nil || len(objects) == 0 {
		return Entry{}, err
	}
	entry := Entry{ID: backup.ID, Status: manifest.Unfinished}
	var written *manifest.Range
	var marked int64
	for _, object := range objects {
		written = written.Extend(object.Modified.UnixMilli())
		entry.TotalBytes += object.Size
		switch {
		case object.Key == manifest.DeletionMarker:
			marked = object.Modified.UnixMilli()
		case manifest.SequenceOf(object.Key) > 0:
			entry.TotalSegments++
		}
	}
	// The marker of a finished deletion is not listed until it can be removed.
	if marked != 0 && len(objects) == 1 && errors.Is(backup.CheckUnlocked(ctx, manifest.DeletionMarker), storage.ErrLocked) {
		return Entry{}, nil
	}
	entry.CreatedAt, entry.ModifiedAt = written.First, written.Last
	// Anything written after the marker belongs to a new job with the same id.
	entry.Deleting = marked != 0 && marked == written.Last
	return entry, nil
}
