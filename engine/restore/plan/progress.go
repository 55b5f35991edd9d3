package plan

import "time"

// Progress is what the checkpoint has of earlier runs.
type Progress struct {
	Job JobProgress
	// Queues are by [Queue.Key].
	Queues map[string]QueueProgress
	// OfAnotherCluster means that the entries are about a cluster that is gone.
	OfAnotherCluster bool
	// ClusterReplaced means that another cluster was at this address when the job last ran.
	ClusterReplaced bool
}

// JobProgress is the checkpoint's entry for the job as a whole.
type JobProgress struct {
	// Attempt is random, and new whenever the job starts from nothing. It is
	// empty if the job never began.
	Attempt string `json:"attempt"`
	// ClusterID tells a cluster from the next one at its address, where known.
	ClusterID string `json:"cluster_id,omitempty"`
	// Existing is the depth of each queue that was not empty at the start.
	Existing map[string]int64 `json:"existing,omitempty"`
	// Running is set from a run's start to its end, so a kill leaves it set.
	Running bool `json:"running,omitempty"`
	// MayLackQueues means that a synced job was killed, so that it may have started
	// queues that have no entry.
	MayLackQueues bool `json:"behind,omitempty"`
	// Verified means that every queue has passed its check, so that only links are left to write.
	Verified bool `json:"verified,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// Redo holds the queues of a finished job that are being restored again.
	Redo map[string]bool `json:"redo,omitempty"`
}

// QueueProgress is the entry for one queue, made before its first message.
type QueueProgress struct {
	Existing int64 `json:"existing,omitempty"`
	// StartedAt is when the first message was about to be sent.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Confirmed counts, from the first, the selected messages that are stored.
	Confirmed int64 `json:"confirmed"`
	// Consumed means that a consumer was seen, which explains any shortfall.
	Consumed bool `json:"consumed,omitempty"`
	// Absent is a queue that replayed messages do not need, and that was missing.
	Absent bool `json:"absent,omitempty"`
	// ViaStreamProtocol is a stream that gets its entries as they are, with publishing ids.
	ViaStreamProtocol bool `json:"numbered,omitempty"`
	// StreamStart is an offset at or before its first restored entry.
	StreamStart int64 `json:"stream_start,omitempty"`
	// Done means that all are confirmed and the private exchange is deleted.
	Done bool `json:"done,omitempty"`
}

// Delivered reports whether a run has put every message in its queue, and checked that.
func (j JobProgress) Delivered() bool { return j.Finished || j.Verified }
