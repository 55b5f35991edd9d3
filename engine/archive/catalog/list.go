package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// List returns every backup, newest first. It fails rather than leave one out.
func List(ctx context.Context, backups *archive.Archive) ([]Entry, error) {
	return list(ctx, backups, listOptions{})
}

// listUndeleted is List without the remains of deletions, which are dear to sort out where incremental backups refer to them.
func listUndeleted(ctx context.Context, backups *archive.Archive) ([]Entry, error) {
	return list(ctx, backups, listOptions{skipDeleted: true})
}

func list(ctx context.Context, backups *archive.Archive, options listOptions) ([]Entry, error) {
	found, err := newListing(ctx, backups, options)
	if err != nil {
		return nil, err
	}
	return found.entries, nil
}

// listing is what one look at all the folders of an archive has found.
type listing struct {
	// entries are newest first.
	entries    []Entry
	references *references
	// remains are those of deleted backups. They are among the entries only if some of their files can be deleted.
	remains []remains
}

type listOptions struct {
	// depth must be wholeManifest for a listing that decides on deletions.
	depth depth
	// leaveOutFailures counts a backup whose request fails as one that may refer to anything, and goes on.
	leaveOutFailures bool
	skipDeleted      bool
}

func newListing(ctx context.Context, backups *archive.Archive, options listOptions) (*listing, error) {
	l := &listing{references: newReferences()}
	var mu sync.Mutex
	var withoutManifest []string
	_, err := readManifests(ctx, backups, options.depth, l.references.isCounted, func(read manifestRead) error {
		l.references.record(read)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case read.absent():
			withoutManifest = append(withoutManifest, read.id)
		case read.unreadable():
			l.entries = append(l.entries, describeUnreadable(read))
		case read.err == nil:
			l.entries = append(l.entries, describe(read))
		case !options.leaveOutFailures:
			return read.err
		}
		return nil
	})
	if err == nil {
		err = l.addFolders(ctx, backups, withoutManifest, options)
	}
	if err != nil {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	slices.SortFunc(l.entries, newestFirst)
	slices.SortFunc(l.remains, func(a, b remains) int { return cmp.Compare(a.folder.ID, b.folder.ID) })
	return l, nil
}

// addFolders takes the ids that have no manifest.
func (l *listing) addFolders(ctx context.Context, backups *archive.Archive, ids []string, options listOptions) error {
	var mu sync.Mutex
	folders, recount := map[string][]storage.Object{}, false
	err := parallel.Each(ctx, parallel.Requests, ids, func(ctx context.Context, _ int, id string) error {
		contents, err := folderOf(backups, id).Contents(ctx)
		if err != nil && !options.leaveOutFailures {
			return err
		}
		if err == nil && len(contents) > 0 && (!options.skipDeleted || !folder.IsDeleted(contents)) {
			mu.Lock()
			defer mu.Unlock()
			folders[id], recount = contents, recount || l.references.needsRecount(id)
		}
		return nil
	})
	if err == nil && recount {
		err = l.references.recount(ctx, backups)
	}
	if err != nil {
		return err
	}
	doubts := l.references.allDoubts()
	for id, contents := range folders {
		l.addWithoutManifest(folderOf(backups, id), contents, doubts)
	}
	return nil
}

// addWithoutManifest tells an unfinished backup from the remains of a deleted one.
// Files that other backups refer to are no part of either's entry.
func (l *listing) addWithoutManifest(backup folder.Folder, contents []storage.Object, doubts []doubt) {
	deleted := folder.IsDeleted(contents)
	own := slices.DeleteFunc(slices.Clone(contents), func(o storage.Object) bool {
		return l.references.isReferredTo(backup.ID, o.Key) || o.Key == manifest.DeletionMarker && !deleted
	})
	// A role that may only delete leaves no marker.
	if deleted || len(own) == 0 {
		left := newRemains(backup, contents)
		if l.remains = append(l.remains, left); len(left.divide(l.references, doubts).free) == 0 {
			return
		}
	}
	entry := Entry{ID: backup.ID, Status: manifest.Unfinished, Deleting: deleted}
	var written *manifest.Range
	for _, object := range own {
		written = written.Extend(object.Modified.UnixMilli())
		entry.TotalBytes += object.Size
		if manifest.SequenceOf(object.Key) > 0 {
			entry.TotalSegments++
		}
	}
	entry.CreatedAt, entry.ModifiedAt = written.First, written.Last
	l.entries = append(l.entries, entry)
}

func folderOf(backups *archive.Archive, id string) folder.Folder {
	return folder.Folder{Store: backups.Store(), ID: id}
}

func describeUnreadable(read manifestRead) Entry {
	modified := read.stored.Modified.UnixMilli()
	damage, damaged := errors.AsType[*manifest.Damage](read.err)
	return Entry{
		ID: read.id, Status: manifest.Unreadable, Problem: read.err.Error(), Damaged: damaged && damage.Kind != manifest.Archived,
		CreatedAt: modified, ModifiedAt: modified,
	}
}

func describe(read manifestRead) Entry {
	m := read.summary
	entry := Entry{
		ID:                read.id,
		Status:            m.Status,
		CreatedAt:         m.CreatedAt,
		CompletedAt:       m.CompletedAt,
		ModifiedAt:        read.stored.Modified.UnixMilli(),
		FormatVersion:     m.FormatVersion,
		SourceCluster:     m.SourceCluster,
		RabbitMQVersion:   m.RabbitMQVersion,
		Labels:            labelsOf(m.Summary),
		ManifestChecksum:  m.Checksum,
		Series:            seriesID(m.SourceCluster, m.Selection, m.Labels, m.FormatVersion),
		Encrypted:         m.Encrypted,
		EncryptedTo:       m.EncryptedTo,
		TotalQueues:       m.TotalQueues,
		TotalMessages:     m.TotalMessages,
		TotalBytes:        m.TotalBytes,
		TotalSegments:     m.TotalSegments,
		ReferredBytes:     m.Referred.Bytes,
		UnseenMessages:    m.Unseen,
		Lacks:             m.Lacks,
		Drained:           m.OnlyCopy,
		DrainedMessages:   m.DrainedMessages,
		Accepted:          m.OnlyAcceptedShortfalls,
		JournaledMessages: m.JournaledMessages,
	}
	if entry.Shard = m.Selection.Shard; entry.Shard != "" {
		entry.ShardSet = shardSetOf(m.Summary)
	}
	entry.Misdated = entry.datedAfter(time.Now().UnixMilli())
	return entry
}

// SeriesOf returns the [Entry.Series] of the backups that a job takes of a cluster.
func SeriesOf(cluster string, job config.Job) string {
	return seriesID(cluster, job.Source.Queues, job.Labels, manifest.FormatVersion)
}

func seriesOf(m *manifest.Manifest) string {
	return seriesID(m.SourceCluster, m.Selection, m.Labels, m.FormatVersion)
}

// seriesID keeps the original tool's backups, which have version 0, in series of their own.
func seriesID(cluster string, selection config.Selection, labels map[string]string, formatVersion int) string {
	return config.Fingerprint(cluster, selection, labels, formatVersion == 0)
}
