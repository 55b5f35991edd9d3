package restore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const jobKey = "job"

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
	// job is this run's entry, once it has begun.
	job plan.JobProgress
	// syncOptional is set when the user did not ask for the synced copy.
	syncOptional bool
	report       CheckpointReport
}

func (j *journal) load() (plan.Progress, error) {
	progress := plan.Progress{Queues: map[string]plan.QueueProgress{}}
	job := &progress.Job
	if _, err := j.saved.Load(jobKey, job); err != nil {
		return progress, err
	}
	job.Behind = job.Behind || job.Running && j.report.SyncedTo != ""
	progress.Void = job.ClusterID != "" && j.cluster.ID != "" && job.ClusterID != j.cluster.ID
	progress.ClusterReplaced = progress.Void || j.replaced && job.Attempt == ""
	for _, key := range j.saved.Keys() {
		if key == jobKey || key == clusterKey {
			continue
		}
		var queue plan.QueueProgress
		if _, err := j.saved.Load(key, &queue); err != nil {
			return progress, err
		}
		progress.Queues[key] = queue
	}
	return progress, nil
}

// begin records all that the plan found, before anything on the target changes.
func (j *journal) begin(ctx context.Context, work *plan.Work) error {
	if j.signpost != nil {
		if err := j.signpost.Save(ctx, clusterKey, j.home); err != nil {
			return err
		}
		if err := j.closeSignpost(ctx); err != nil {
			return err
		}
	}
	if work.DropProgress {
		if err := j.saved.Forget(ctx); err != nil {
			return err
		}
	}
	j.job = work.Job
	job := &j.job
	job.Attempt, job.ClusterID, job.Running = cmp.Or(job.Attempt, rand.Text()), cmp.Or(j.cluster.ID, job.ClusterID), true
	job.Existing, job.Redo = map[string]int64{}, map[string]bool{}
	for _, q := range work.Queues {
		if q.Start.Existing > 0 {
			job.Existing[q.Key()] = q.Start.Existing
		}
		if job.Delivered() && !q.Settled {
			job.Redo[q.Key()] = true
		}
	}
	if err := j.saved.Save(ctx, jobKey, job); err != nil {
		return err
	}
	for _, q := range plan.Filter(work.Queues, func(q *plan.Queue) bool { return q.StartsOver }) {
		if err := j.saved.Delete(ctx, q.Key()); err != nil {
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
		j.job = plan.JobProgress{Attempt: j.job.Attempt, ClusterID: j.job.ClusterID, Finished: true}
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
