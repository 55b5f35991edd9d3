package restore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const jobKey = "job"

// jobProgress is the checkpoint's entry for the job as a whole.
type jobProgress struct {
	// Attempt is random, and new whenever the job starts from nothing. It is
	// empty if the job never began.
	Attempt string `json:"attempt"`
	// ClusterID tells a cluster from the next one at its address, where known.
	ClusterID string `json:"cluster_id,omitempty"`
	// Existing is the depth of each queue that was not empty at the start.
	Existing map[string]int64 `json:"existing,omitempty"`
	// Running is set from a run's start to its end, so a kill leaves it set.
	Running bool `json:"running,omitempty"`
	// Behind means that a synced job was killed, so that it may have started
	// queues that have no entry.
	Behind bool `json:"behind,omitempty"`
	// Verified means that every queue has passed its check, so that only links are left to write.
	Verified bool `json:"verified,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// Redo holds the queues of a finished job that are being restored again.
	Redo map[string]bool `json:"redo,omitempty"`
}

// queueProgress is the entry for one queue, made before its first message.
type queueProgress struct {
	Existing int64 `json:"existing,omitempty"`
	// StartedAt is when the first message was about to be sent.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Confirmed counts, from the first, the selected messages that are stored.
	Confirmed int64 `json:"confirmed"`
	// Consumed means that a consumer was seen, which explains any shortfall.
	Consumed bool `json:"consumed,omitempty"`
	// Absent is a queue that replayed messages do not need, and that was missing.
	Absent bool `json:"absent,omitempty"`
	// Numbered is a stream that gets its entries as they are, with publishing ids.
	Numbered bool `json:"numbered,omitempty"`
	// StreamStart is an offset at or before its first restored entry.
	StreamStart int64 `json:"stream_start,omitempty"`
	// Done means that all are confirmed and nothing of ours is left behind.
	Done bool `json:"done,omitempty"`
}

type journalAccess bool

const (
	readOnly  journalAccess = true
	readWrite journalAccess = false
)

// journal is a restore's checkpoint.
type journal struct {
	saved *checkpoint.Checkpoint
	// signpost is the address's checkpoint, if saved is filed under a cluster.
	signpost *checkpoint.Checkpoint
	// cluster is the target as it is now, and home as saved is filed.
	cluster, home clusterIdentity
	// replaced means that another cluster was at this address when the job last ran.
	replaced bool
	job      jobProgress
	// void means that what is saved no longer counts, and is to be dropped.
	void bool
	// syncOptional is set when the user did not ask for the synced copy.
	syncOptional bool
	report       CheckpointReport
}

func (j *journal) load() error {
	_, err := j.saved.Load(jobKey, &j.job)
	j.job.Behind = j.job.Behind || j.job.Running && j.report.SyncedTo != ""
	j.report.Resumed = j.job.Attempt != ""
	if was, now := j.job.ClusterID, j.cluster.ID; was != "" && now != "" && was != now {
		j.replaced = true
		j.ignore()
	}
	return err
}

// ignore makes the plan that of a first run. Nothing is dropped until it passes.
func (j *journal) ignore() { j.job, j.void, j.report.Resumed = jobProgress{}, true, false }

// begin records all that the plan found, before anything on the target changes.
func (j *journal) begin(ctx context.Context, transfers []*transfer) error {
	if j.signpost != nil {
		if err := j.signpost.Save(ctx, clusterKey, j.home); err != nil {
			return err
		}
		if err := j.closeSignpost(ctx); err != nil {
			return err
		}
	}
	if j.void {
		if err := j.saved.Forget(ctx); err != nil {
			return err
		}
		j.void = false
	}
	job := &j.job
	job.Attempt, job.ClusterID, job.Running = cmp.Or(job.Attempt, rand.Text()), cmp.Or(j.cluster.ID, job.ClusterID), true
	job.Existing, job.Redo = map[string]int64{}, map[string]bool{}
	for _, t := range transfers {
		if t.progress.Existing > 0 {
			job.Existing[t.key()] = t.progress.Existing
		}
		if (job.Finished || job.Verified) && !t.settled {
			job.Redo[t.key()] = true
		}
	}
	if err := j.saved.Save(ctx, jobKey, job); err != nil {
		return err
	}
	for _, t := range filter(transfers, func(t *transfer) bool { return t.startsOver }) {
		if err := j.saved.Delete(ctx, t.key()); err != nil {
			return err
		}
	}
	// Another machine must learn of the job before it finds our messages.
	err := j.saved.Sync(ctx)
	if j.syncOptional && errors.Is(err, checkpoint.ErrUnwritable) {
		j.report.SyncedTo, j.report.SyncedBoundSecs = "", 0
		return nil
	}
	return err
}

// recordVerified keeps a later run from counting queues that links have drained.
func (j *journal) recordVerified(ctx context.Context) error {
	// A job that had finished before has its links to write again.
	j.job.Verified, j.job.Finished, j.job.Redo = true, false, nil
	return j.saved.Save(ctx, jobKey, j.job)
}

// end records that the run stopped of its own accord.
func (j *journal) end(ctx context.Context, finished bool) error {
	j.job.Running = false
	if finished {
		j.job = jobProgress{Attempt: j.job.Attempt, ClusterID: j.job.ClusterID, Finished: true}
	}
	return j.saved.Save(ctx, jobKey, j.job)
}

func (j *journal) closeSignpost(ctx context.Context) error {
	signpost := j.signpost
	if j.signpost = nil; signpost == nil {
		return nil
	}
	return signpost.Close(ctx)
}

func (j *journal) close(ctx context.Context) error {
	return errors.Join(j.closeSignpost(ctx), j.saved.Close(ctx))
}

// Forget drops a restore's checkpoint and its synced copy, so that the same job
// can run again. It needs no broker, nor the backup if job.ManifestChecksum is set.
func Forget(ctx context.Context, job config.Job, store storage.Store, options Options) error {
	if job.Target == nil {
		return errNoTarget
	}
	r := newRestore(job, store, event.Observer{}, options)
	checksum := job.ManifestChecksum
	if checksum == "" {
		if err := r.openBackup(ctx); err != nil {
			return err
		}
		checksum = r.backup.Checksum
	}
	j, err := r.openJournal(ctx, checksum, clusterIdentity{}, readWrite)
	if err != nil {
		return err
	}
	// The signpost goes last, or a second try could not find the rest.
	if err = j.saved.Forget(ctx); err == nil && j.signpost != nil {
		err = j.signpost.Forget(ctx)
	}
	return errors.Join(err, j.close(ctx))
}
