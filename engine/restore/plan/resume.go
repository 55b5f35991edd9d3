package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// resumeCheck sets where each queue starts, from the checkpoint and from what the target has now.
type resumeCheck targetCheck

// run returns how many messages need not be sent again.
func (c resumeCheck) run(progress Progress) (resumed int64) {
	if progress.ClusterReplaced {
		c.warn("the cluster at %s has been rebuilt or replaced since this job last ran, so the job starts again", c.target.Cluster.Address)
	}
	if c.work.DropProgress = progress.OfAnotherCluster || c.settings.Restart; !c.work.DropProgress {
		c.work.Job = progress.Job
	}
	c.checkPin()
	job := &c.work.Job
	var deleted []QueueName
	for _, q := range c.work.Queues {
		saved, found := progress.Queues[q.Key()]
		q.MayHavePrivateExchange = found && !saved.Done || !found && job.MayLackQueues || c.hasPrivateExchange(q)
		if c.work.DropProgress {
			continue
		}
		q.Started, q.Start, q.VerifiedEarlier = found, saved, job.Delivered() && !job.Redo[q.Key()]
		if c.resumeStream(q) || q.Before.Presence == Absent && !saved.Absent {
			if q.StartsOver = found; found {
				deleted = append(deleted, q.Target)
			}
			q.Started, q.Start, q.VerifiedEarlier = false, QueueProgress{}, false
		}
		resumed += q.Start.Confirmed
	}
	c.warnOf(deleted, "these queues were deleted since an earlier run, and are restored from the start")
	return resumed
}

func (c resumeCheck) hasPrivateExchange(q *Queue) bool {
	after := c.work.Vhosts[q.Target.Vhost].Topology
	return after != nil && after.Has(definitions.ExchangeKey(q.Target.Vhost, q.Target.PrivateExchange()))
}

// resumeStream uses the number of entries that a stream has from this job, which is
// more exact than the checkpoint. It reports whether the stream was deleted and declared again.
func (c resumeCheck) resumeStream(q *Queue) (recreated bool) {
	unrecorded := !q.Started && c.work.Job.MayLackQueues && q.Recorded.Protocol == manifest.OverStream
	q.MayHaveSequence = q.TargetType() == config.Stream && (q.Start.ViaStreamProtocol || unrecorded)
	switch stored := c.target.Queues[q.Target].Sequence; {
	case !q.MayHaveSequence || stored == nil:
	case unrecorded && *stored > 0:
		q.Started, q.Start = true, QueueProgress{ViaStreamProtocol: true, Existing: c.work.Job.Existing[q.Key()]}
	case *stored == 0 && q.Before.Ready == 0:
		return q.Start.Confirmed+q.Start.Existing > 0
	case q.Remaining() > 0:
		if problem, replaced := q.sequenceProblem(*stored, q.Start.Confirmed, c.settings.RestartWith); replaced {
			c.Problems, q.Refused = append(c.Problems, problem), true
		}
	}
	return false
}

// CheckSequence fails if a stream's last publishing id from this job is below what the
// stream confirmed. Publishing and verification so apply the rule by which a plan resumes.
func (q *Queue) CheckSequence(sequence, confirmed int64, restartWith string) error {
	if problem, replaced := q.sequenceProblem(sequence, confirmed, restartWith); replaced {
		return errors.New(problem.String())
	}
	return nil
}

func (q *Queue) sequenceProblem(sequence, confirmed int64, restartWith string) (_ Problem, replaced bool) {
	return Problem{
		Cause:  fmt.Sprintf("stream %s was replaced since this job began: it has received only %d of the %d entries that were confirmed", q.Target, sequence, confirmed),
		Remedy: "delete the stream to restore it from the start, or add to it with " + restartWith + " and on_nonempty_queue: append",
	}, sequence < confirmed
}

// checkFinished reports whether an earlier run left nothing to do.
func (c resumeCheck) checkFinished() bool {
	if !c.work.Job.Finished || slices.ContainsFunc(c.work.Queues, func(q *Queue) bool { return !q.VerifiedEarlier }) {
		return false
	}
	if !c.settings.Adopt && c.settings.CheckpointState == "" {
		c.refuse("", "this restore has already finished", "to publish its messages once more, run the job with "+c.settings.RestartWith)
		return true
	}
	if c.settings.Adopt {
		c.warn("an earlier run of this restore has finished, and is adopted: nothing is published")
	}
	drained := targetsOf(c.work.Queues, func(q *Queue) bool { return q.Before.Presence == Present && q.Tally().Missing() > 0 })
	c.warnOf(drained, "only "+c.settings.RestartWith+" would publish to these queues again, which now hold fewer messages than were restored")
	return true
}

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
	// Pin says which messages a restore from the journal chose.
	Pin *timeline.Pin `json:"pin,omitempty"`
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
	// AllRecorded means that nothing was sent beyond Confirmed.
	AllRecorded bool `json:"all_recorded,omitempty"`
	// MaybeTwice is the most messages that resumed runs have repeated.
	MaybeTwice int64 `json:"maybe_twice,omitempty"`
	// Reads is how many deliveries of a message the job's reads of the queue may have used.
	Reads int64 `json:"reads,omitempty"`
	// Appended means that the queue did not have to be empty, so clients may have held more than Existing.
	Appended bool `json:"appended,omitempty"`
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
