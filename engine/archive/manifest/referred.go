package manifest

import (
	"iter"
	"slices"
)

// Base is the earlier backup from which an incremental read of a stream took segments.
type Base struct {
	BackupID string `json:"backup_id"`
	// CheckedAt is when the stream was found to still have their messages.
	CheckedAt int64 `json:"checked_at"`
}

// Referred counts the segments that lie in the folders of earlier backups.
type Referred struct {
	Segments int   `json:"segments"`
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// Holders are the ids of those backups, sorted.
	Holders []string `json:"stored_in"`
}

// Referred returns the part of the backup's totals that it does not store itself.
func (m *Manifest) Referred() Referred { return countReferred(m.Segments()) }

// Referred returns the part of the queue that the backup does not store itself.
func (q *Queue) Referred() Referred {
	return countReferred(func(yield func(*Segment) bool) {
		for i := range q.Segments {
			if !yield(&q.Segments[i]) {
				return
			}
		}
	})
}

func countReferred(segments iter.Seq[*Segment]) (r Referred) {
	for s := range segments {
		if s.StoredIn == "" {
			continue
		}
		r.Segments, r.Messages, r.Bytes = r.Segments+1, r.Messages+s.RecordCount, r.Bytes+s.SizeBytes
		if i, found := slices.BinarySearch(r.Holders, s.StoredIn); !found {
			r.Holders = slices.Insert(r.Holders, i, s.StoredIn)
		}
	}
	return r
}

// SelfContained returns the manifest of a copy that has every segment in its own folder.
func (m *Manifest) SelfContained() *Manifest {
	whole := *m
	whole.Queues, whole.Pages = slices.Clone(m.Queues), nil
	for i := range whole.Queues {
		q := &whole.Queues[i]
		q.Segments = slices.Clone(q.Segments)
		for j := range q.Segments {
			q.Segments[j].StoredIn = ""
		}
	}
	whole.FormatVersion = whole.OldestVersion()
	return &whole
}
