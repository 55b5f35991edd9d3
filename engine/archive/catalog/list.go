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
	found, err := newListing(ctx, backups, failOnAny)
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

// onFailure says what a listing does when a request for one backup fails.
type onFailure bool

const (
	failOnAny onFailure = true
	// leaveOut counts the backup as one that may refer to anything.
	leaveOut onFailure = false
)

func newListing(ctx context.Context, backups *archive.Archive, fail onFailure) (*listing, error) {
	l := &listing{references: newReferences()}
	var mu sync.Mutex
	var withoutManifest []string
	_, err := readManifests(ctx, backups, l.references.isCounted, func(read manifestRead) error {
		l.references.record(read)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case read.absent():
			withoutManifest = append(withoutManifest, read.id)
		case read.unreadable():
			l.entries = append(l.entries, describeUnreadable(read))
		case read.err == nil:
			l.entries = append(l.entries, describe(read.backup, read.stored))
		case fail == failOnAny:
			return read.err
		}
		return nil
	})
	if err == nil {
		doubts := l.references.allDoubts()
		err = parallel.Each(ctx, parallel.Requests, withoutManifest, func(ctx context.Context, _ int, id string) error {
			backup := folderOf(backups, id)
			contents, err := backup.Contents(ctx)
			if err != nil && fail == failOnAny {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil && len(contents) > 0 {
				l.addWithoutManifest(backup, contents, doubts)
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	slices.SortFunc(l.entries, newestFirst)
	slices.SortFunc(l.remains, func(a, b remains) int { return cmp.Compare(a.folder.ID, b.folder.ID) })
	return l, nil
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

func describe(backup *archive.Backup, stored storage.Object) Entry {
	m := backup.Manifest
	entry := Entry{
		ID:               backup.ID,
		Status:           m.Status,
		CreatedAt:        m.CreatedAt,
		CompletedAt:      m.CompletedAt,
		ModifiedAt:       stored.Modified.UnixMilli(),
		FormatVersion:    m.FormatVersion,
		SourceCluster:    m.SourceCluster,
		RabbitMQVersion:  m.RabbitMQVersion,
		Labels:           m.Labels,
		ManifestChecksum: backup.Checksum,
		Series:           seriesOf(m),
		Encrypted:        slices.ContainsFunc(m.Objects(), manifest.Object.Encrypted),
		EncryptedTo:      m.EncryptedTo(),
		TotalQueues:      len(m.Queues),
		TotalMessages:    m.TotalMessages,
		TotalBytes:       m.TotalBytes,
		TotalSegments:    m.TotalSegments,
		ReferredBytes:    m.Referred().Bytes,
		UnseenMessages:   m.Unseen(),
		Lacks:            m.Lacks,
		Drained:          m.IsOnlyCopy(),
		DrainedMessages:  m.DrainedMessages(),
		Accepted:         m.OnlyAcceptedShortfalls(),
	}
	entry.Misdated = entry.datedAfter(time.Now().UnixMilli())
	return entry
}

// SeriesOf returns the [Entry.Series] of the backups that a job takes of a cluster.
func SeriesOf(cluster string, job config.Job) string {
	return seriesOf(&manifest.Manifest{FormatVersion: manifest.FormatVersion, SourceCluster: cluster, Selection: job.Source.Queues, Labels: job.Labels})
}

func seriesOf(m *manifest.Manifest) string {
	return config.Fingerprint(m.SourceCluster, m.Selection, m.Labels, m.FromOriginalTool())
}
