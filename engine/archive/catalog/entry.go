// Package catalog is what concerns all the backups in an archive: their list, the
// latest, the cycles of a continuous backup, retention and deletion.
package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// clockTolerance is how far the clocks of two machines may differ without a warning.
const clockTolerance = time.Hour

// Entry is one backup in the catalog. Times are milliseconds since the epoch.
//
// An Unfinished or Unreadable backup has no manifest to describe it: its times
// are those of its files, and of the rest only an unfinished one's stored bytes
// and segments are known.
type Entry struct {
	ID     string          `json:"backup_id"`
	Status manifest.Status `json:"status"`
	// Problem says why a backup is Unreadable.
	Problem string `json:"problem,omitempty"`
	// Damaged means that an Unreadable manifest is broken, not just archived or of a newer format.
	Damaged     bool  `json:"damaged,omitempty"`
	CreatedAt   int64 `json:"created_at"`
	CompletedAt int64 `json:"completed_at"`
	// ModifiedAt is when the manifest, or without one anything, was last written.
	ModifiedAt       int64             `json:"modified_at"`
	FormatVersion    int               `json:"format_version"`
	SourceCluster    string            `json:"source_cluster"`
	RabbitMQVersion  string            `json:"rabbitmq_version"`
	Labels           map[string]string `json:"labels,omitempty"`
	ManifestChecksum string            `json:"manifest_checksum"`
	// Series is the same for backups of one cluster, selection and labels.
	Series string `json:"series"`
	// Shard is also among the Labels. ShardSet is the same for the series of all its set's shards.
	Shard         config.Shard `json:"shard,omitempty"`
	ShardSet      string       `json:"shard_set,omitempty"`
	Encrypted     bool         `json:"encrypted"`
	TotalQueues   int          `json:"total_queues"`
	TotalMessages int64        `json:"total_messages"`
	TotalBytes    int64        `json:"total_bytes"`
	TotalSegments int          `json:"total_segments"`
	// JournaledMessages are not among TotalMessages.
	JournaledMessages int64 `json:"journaled_messages,omitempty"`
	// EncryptedTo has the last characters of each recipient's public key.
	EncryptedTo []string `json:"encrypted_to,omitempty"`
	// ReferredBytes is the part of TotalBytes that lies in the folders of earlier backups.
	ReferredBytes int64 `json:"referred_bytes,omitempty"`
	// UnseenMessages is nil if the number is unknown.
	UnseenMessages *int64 `json:"unseen_messages"`
	// Lacks is what makes the backup partial besides its queues and vhosts.
	Lacks []reason.Reason `json:"lacks,omitempty"`
	// Accepted means that the backup is partial only for queues that its job accepted.
	Accepted bool `json:"accepted,omitempty"`
	// Drained means that messages were moved into the backup, which is their only copy. It counts in no series.
	Drained         bool  `json:"drained,omitempty"`
	DrainedMessages int64 `json:"drained_messages,omitempty"`
	// Deleting marks an Unfinished backup as what an interrupted deletion left.
	Deleting bool `json:"deleting,omitempty"`
	// Misdated means that the manifest is dated in the future. Its true place is
	// unknown, so it sorts after all others, and never counts as the newest.
	Misdated bool `json:"misdated,omitempty"`
}

// Finished reports whether the backup's job ran to its end.
func (e Entry) Finished() bool { return e.Status == manifest.Complete || e.Status == manifest.Partial }

// completeness orders finished backups by what they may lack.
type completeness int

const (
	lacksAnything completeness = iota
	lacksAcceptedQueues
	lacksNothing
)

func (e Entry) completeness() completeness {
	switch {
	case e.Status == manifest.Complete:
		return lacksNothing
	case e.Accepted:
		return lacksAcceptedQueues
	default:
		return lacksAnything
	}
}

// HasLabels reports whether the backup has each of labels.
func (e Entry) HasLabels(labels map[string]string) bool {
	for name, want := range labels {
		if value, ok := e.Labels[name]; !ok || value != want {
			return false
		}
	}
	return true
}

func (e Entry) datedAfter(millis int64) bool {
	return e.CreatedAt-clockTolerance.Milliseconds() > millis
}

// DateRemark says what is wrong with a Misdated backup.
func (e Entry) DateRemark() string {
	return fmt.Sprintf("it is dated %s, which is in the future. Check this machine's clock, and that of the machine that took the backup",
		time.UnixMilli(e.CreatedAt).UTC().Format(time.RFC3339))
}

func newestFirst(a, b Entry) int {
	switch {
	case a.Misdated && !b.Misdated:
		return 1
	case b.Misdated && !a.Misdated:
		return -1
	}
	return cmp.Or(cmp.Compare(b.CreatedAt, a.CreatedAt), cmp.Compare(b.CompletedAt, a.CompletedAt), cmp.Compare(b.ID, a.ID))
}

// finishedBySeries returns each series' finished backups, newest first.
func finishedBySeries(entries []Entry) map[string][]Entry {
	series := map[string][]Entry{}
	for _, entry := range slices.SortedFunc(slices.Values(entries), newestFirst) {
		if entry.Finished() && !entry.Drained {
			series[entry.Series] = append(series[entry.Series], entry)
		}
	}
	return series
}
