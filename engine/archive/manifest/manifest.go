// Package manifest describes a stored backup: the manifest's schema, the keys of
// its files, and what follows from them. It does no I/O.
package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Status says how much of its selection a backup holds.
type Status string

// The states of a backup.
const (
	Complete Status = "complete"
	Partial  Status = "partial"
	// Running is a continuous backup or an unfinished drain, restorable up to its last segment.
	Running Status = "running"
	// Unfinished is never stored: it is a folder with no manifest.
	Unfinished Status = "unfinished"
	// Unreadable is never stored: it is a folder whose manifest is damaged,
	// in an archive tier, or in a newer format.
	Unreadable Status = "unreadable"
)

// Manifest describes a backup. It is never encrypted, so it holds no message
// content and no secrets. Times are milliseconds since the epoch.
type Manifest struct {
	FormatVersion     int               `json:"format_version"`
	BackupID          string            `json:"backup_id"`
	Status            Status            `json:"status"`
	CreatedAt         int64             `json:"created_at"`
	CompletedAt       int64             `json:"completed_at"`
	SourceCluster     string            `json:"source_cluster"`
	RabbitMQVersion   string            `json:"rabbitmq_version"`
	BackupToolVersion string            `json:"backup_tool_version"`
	Labels            map[string]string `json:"labels,omitempty"`
	Selection         config.Selection  `json:"selection"`
	// Fingerprint identifies the job that took the backup. It precedes the long lists for [IsRunning].
	Fingerprint string `json:"fingerprint"`
	// SourceClusterID is the id that the cluster gave itself. Only a continuous backup has it, if its user may read it.
	SourceClusterID string `json:"source_cluster_id,omitempty"`
	// ContinuedAs is the id of the next cycle of a continuous backup.
	ContinuedAs   string `json:"continued_as,omitempty"`
	TotalMessages int64  `json:"total_messages"`
	// TotalBytes is the stored size of all segments.
	TotalBytes    int64    `json:"total_bytes"`
	TotalSegments int      `json:"total_segments"`
	Warnings      []string `json:"warnings,omitempty"`
	// Notes are facts that every backup of this broker repeats, and that ask for no action before a restore.
	Notes       []string `json:"notes,omitempty"`
	Definitions *Object  `json:"definitions,omitempty"`
	// UnreadVhosts make the backup partial.
	UnreadVhosts []UnreadVhost `json:"unread_vhosts,omitempty"`
	// Lacks is what else makes the backup partial, such as definitions that could not be read.
	Lacks   []reason.Reason `json:"lacks,omitempty"`
	Queues  []Queue         `json:"queues"`
	Journal *Journal        `json:"journal,omitempty"`
	// Pages store the start of the lists of segments. In memory, the lists are whole.
	Pages []Object `json:"pages,omitempty"`
}

// UnreadVhost is a selected vhost whose queues could not even be listed.
type UnreadVhost struct {
	Name string `json:"name" doc:"The virtual host's name."`
	// Reason gives the cause and the remedy.
	Reason     string      `json:"reason" doc:"Why it was not read, and what to do about it."`
	ReasonCode reason.Code `json:"reason_code,omitempty" doc:"The reason as a code, which stays the same in every release."`
}

func (v UnreadVhost) String() string { return fmt.Sprintf("vhost %q: %s", v.Name, v.Reason) }

// QueueStatus says how much of one queue a backup holds.
type QueueStatus string

// The states of a queue. Truncated and Unread make the backup partial.
const (
	Captured QueueStatus = "complete"
	// Truncated holds a queue's first messages only, or a stream with some missing.
	Truncated QueueStatus = "partial"
	Unread    QueueStatus = "unread"
	// Skipped had nothing that a restore could bring back, like an exclusive queue.
	Skipped QueueStatus = "skipped"
)

// Protocol is how a queue was read.
type Protocol string

// The protocols.
const (
	OverAMQP   Protocol = "amqp-0-9-1"
	OverAMQP10 Protocol = "amqp-1-0"
	OverStream Protocol = "stream"
)

// Queue describes one queue or stream.
type Queue struct {
	Name      string           `json:"name"`
	Vhost     string           `json:"vhost"`
	QueueType config.QueueType `json:"queue_type"`
	Status    QueueStatus      `json:"status"`
	// Reason gives the cause and the remedy of any status but Captured.
	Reason     string                     `json:"reason,omitempty"`
	ReasonCode reason.Code                `json:"reason_code,omitempty"`
	Durable    bool                       `json:"durable"`
	AutoDelete bool                       `json:"auto_delete"`
	Arguments  map[string]json.RawMessage `json:"arguments,omitempty"`
	Protocol   Protocol                   `json:"protocol,omitempty"`
	// Accepted means that the queue falls short, and that the job's allow_partial_queues allowed that.
	Accepted bool `json:"accepted,omitempty"`
	// Drained means that the messages were moved out of the queue, so the backup is their only copy.
	Drained bool `json:"drained,omitempty"`
	// Drain is set until the drain has ended. MaybeTwice is how many of the messages a resumed drain may have stored twice.
	Drain      *Drain `json:"drain,omitempty"`
	MaybeTwice int64  `json:"maybe_twice,omitempty"`

	MessageCount int64 `json:"message_count"`
	// The first and last capture times; null for an empty queue.
	FirstMessageTimestamp *int64 `json:"first_message_timestamp"`
	LastMessageTimestamp  *int64 `json:"last_message_timestamp"`
	// UnseenMessages were in the queue, but not ready, so no client could read them.
	UnseenMessages int64                 `json:"unseen_messages,omitempty"`
	UnseenByCause  map[reason.Code]int64 `json:"unseen_by_cause,omitempty"`
	// UnseenUnknown means that the broker gave no count of them, or one that its other figures contradict.
	UnseenUnknown bool `json:"unseen_unknown,omitempty"`
	// Effects are what the read did to the source, beyond hiding its messages.
	Effects []reason.Reason `json:"effects,omitempty"`
	// RepublishedMessages were on their last delivery, and are now at the queue's tail.
	RepublishedMessages int64 `json:"republished_messages,omitempty"`
	// ReadAt spans the read, in a continuous backup. It places the messages among the journal's.
	ReadAt *Range `json:"read_at,omitempty"`
	// HoldMillis is how long the backup hid the queue's messages.
	HoldMillis int64 `json:"hold_ms"`
	// Position lets a later backup see that a quorum queue has not changed.
	Position *Position `json:"position,omitempty"`
	// UnchangedSince is the id of the backup that read the messages, if this backup did not.
	// UnchangedAt is when this backup found that the queue still had them.
	UnchangedSince string `json:"unchanged_since,omitempty"`
	UnchangedAt    int64  `json:"unchanged_at,omitempty"`

	Stream   *Stream   `json:"stream,omitempty"`
	Segments []Segment `json:"segments"`
}

// Conclude sets the queue's status, with its reason.
func (q *Queue) Conclude(status QueueStatus, why reason.Reason) {
	q.Status, q.ReasonCode, q.Reason = status, why.Code, why.Text
}

// Why returns the reason for the queue's status.
func (q *Queue) Why() reason.Reason { return reason.Reason{Code: q.ReasonCode, Text: q.Reason} }

// Stream is what only a stream has.
type Stream struct {
	// ConsumerOffsets are the stored offsets of named consumers.
	ConsumerOffsets map[string]int64 `json:"consumer_offsets,omitempty"`
	// PublishingIDs are the last ids of named publishers, by which the broker deduplicates.
	PublishingIDs map[string]int64 `json:"publishing_ids,omitempty"`
	// Gaps are offsets that retention removed before they were read.
	Gaps []Range `json:"gaps,omitempty"`
	// FilterValuesLost means that entries had filter values that are not in their bytes.
	FilterValuesLost bool `json:"filter_values_lost,omitempty"`
	// LastFilteredOffset is the last offset of those entries. A backup of an earlier release does not have it.
	LastFilteredOffset *int64 `json:"last_filtered_offset,omitempty"`
	// Base is set if some of the segments were not read from the broker again.
	Base *Base `json:"base,omitempty"`
}

// Caveats says what a stream's backup lacks that its source once had.
func (s *Stream) Caveats() []string { return append(s.Losses(), s.Limits()...) }

// Losses are the caveats that an operator can prevent.
func (s *Stream) Losses() (caveats []string) {
	if len(s.Gaps) > 0 {
		var missing int64
		for _, gap := range s.Gaps {
			missing += gap.Last - gap.First + 1
		}
		caveats = append(caveats, fmt.Sprintf("retention removed %d offsets, from %d on, before the backup read them. "+
			"Lengthen the stream's retention, or resume the backup sooner", missing, s.Gaps[0].First))
	}
	return caveats
}

// Limits are the caveats that hold for any backup of the stream.
func (s *Stream) Limits() (caveats []string) {
	if s.FilterValuesLost {
		caveats = append(caveats, "the stream's publishers set filter values, which cannot be backed up, because the broker keeps only a digest. "+
			"After a restore, consumers that filter must set match-unfiltered to get these messages")
	}
	if names := slices.Sorted(maps.Keys(s.PublishingIDs)); len(names) > 0 {
		caveats = append(caveats, fmt.Sprintf("the broker deduplicates the messages of named publishers, such as %q, and no client can set their "+
			"publishing ids. After a restore, such a publisher must continue from its id under publishing_ids in the manifest", names[0]))
	}
	return caveats
}

// Range is a span of times or offsets, both ends included.
type Range struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Extend widens r to include value, and returns it. A nil r is empty.
func (r *Range) Extend(value int64) *Range {
	if r == nil {
		return &Range{First: value, Last: value}
	}
	r.First, r.Last = min(r.First, value), max(r.Last, value)
	return r
}

// Object is one stored file of a backup.
type Object struct {
	// Key is relative to the backup's folder. No two objects of a manifest have the same key.
	Key string `json:"key"`
	// StoredIn is the id of the earlier backup whose folder holds a stream's segment, if this backup's does not.
	StoredIn  string `json:"stored_in,omitempty"`
	SizeBytes int64  `json:"size_bytes"`
	// Checksum is "sha256:" and the hex digest of the stored bytes.
	Checksum          string `json:"checksum"`
	UncompressedBytes int64  `json:"uncompressed_bytes"`
	// EncryptedTo has the last characters of each recipient's public key.
	EncryptedTo []string `json:"encrypted_to,omitempty"`
	// SavedAt is set on the definitions of a continuous backup, which replaces them when they change.
	SavedAt int64 `json:"saved_at,omitempty"`
}

// Encrypted reports whether reading the object needs an identity.
func (o Object) Encrypted() bool { return strings.HasSuffix(o.Key, AgeExtension) }

// Segment is a file of consecutive records of one queue or of the journal, with what a plan needs
// to know without opening the file.
type Segment struct {
	Object

	Sequence       int      `json:"sequence"`
	RecordCount    int64    `json:"record_count"`
	BodyBytes      int64    `json:"body_bytes"`
	LargestMessage int64    `json:"largest_message"`
	UserIDs        []string `json:"user_ids,omitempty"`
	// Exchanges are those that the messages were published to.
	Exchanges []string `json:"exchanges,omitempty"`
	// ExpiringCount is how many records have an expiration property.
	ExpiringCount int64 `json:"expiring_count,omitempty"`
	// TimestampedCount is how many records have a publisher's timestamp.
	TimestampedCount int64  `json:"timestamped_count,omitempty"`
	BackedUpAt       Range  `json:"backed_up_at"`
	Timestamps       *Range `json:"timestamp,omitempty"`
	StoredAt         *Range `json:"stored_at,omitempty"`
	Offsets          *Range `json:"offsets,omitempty"`
	// ArrivedAt spans the times of a journal segment's records, and Queues are those that have a record in it.
	ArrivedAt *Range   `json:"arrived_at,omitempty"`
	Queues    QueueSet `json:"queues,omitempty"`
}
