// Package progress keeps a restore's checkpoint: where it is stored, and what it
// holds at each step. Its keys and values are a stored format.
package progress

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Beside these two entries, each queue has one under its [plan.Queue.Key].
const (
	jobKey = "job"
	// clusterKey is the entry that leads from an address to a cluster's checkpoint.
	clusterKey = "cluster"
)

// Checkpoint is the progress of one restore job. Only SaveQueue is safe for concurrent use.
type Checkpoint struct {
	entries *checkpoint.Checkpoint
	// addressIndex is the checkpoint of the target's address, if entries is stored under a cluster.
	addressIndex *checkpoint.Checkpoint
	// cluster is the target as it is now, and storedUnder is the cluster that entries is stored under.
	cluster, storedUnder Cluster
	// replaced means that another cluster was at this address when the job last ran.
	replaced bool
	// job is this run's entry, once the run has begun.
	job plan.JobProgress
	// syncOptional is set when the user did not ask for the synced copy.
	syncOptional bool
	location     report.Checkpoint
}

// Location says where the checkpoint and its synced copy are kept.
func (c *Checkpoint) Location() report.Checkpoint { return c.location }

// Attempt is as in [plan.JobProgress]. It is known after Begin.
func (c *Checkpoint) Attempt() string { return c.job.Attempt }

// Load returns what earlier runs recorded.
func (c *Checkpoint) Load() (plan.Progress, error) {
	progress := plan.Progress{Queues: map[string]plan.QueueProgress{}}
	job := &progress.Job
	if _, err := c.entries.Load(jobKey, job); err != nil {
		return progress, err
	}
	job.MayLackQueues = job.MayLackQueues || job.Running && c.location.SyncedTo != ""
	progress.OfAnotherCluster = job.ClusterID != "" && c.cluster.ID != "" && job.ClusterID != c.cluster.ID
	progress.ClusterReplaced = progress.OfAnotherCluster || c.replaced && job.Attempt == ""
	for _, key := range c.entries.Keys() {
		if key == jobKey || key == clusterKey {
			continue
		}
		var queue plan.QueueProgress
		if _, err := c.entries.Load(key, &queue); err != nil {
			return progress, err
		}
		progress.Queues[key] = queue
	}
	return progress, nil
}

// Begin records all that the plan found. It must return before anything on the target changes.
func (c *Checkpoint) Begin(ctx context.Context, work *plan.Work) error {
	if c.addressIndex != nil {
		if err := c.addressIndex.Save(ctx, clusterKey, c.storedUnder); err != nil {
			return err
		}
		if err := c.closeAddressIndex(ctx); err != nil {
			return err
		}
	}
	if work.DropProgress {
		if err := c.entries.Forget(ctx); err != nil {
			return err
		}
	}
	c.job = runningJob(work, c.cluster)
	if err := c.entries.Save(ctx, jobKey, c.job); err != nil {
		return err
	}
	for _, q := range plan.Filter(work.Queues, func(q *plan.Queue) bool { return q.StartsOver }) {
		if err := c.entries.Delete(ctx, q.Key()); err != nil {
			return err
		}
	}
	// A run on another machine must learn of this job before it finds the job's messages.
	return c.Sync(ctx)
}

// Sync updates the copy in storage now, if there is one.
func (c *Checkpoint) Sync(ctx context.Context) error {
	err := c.entries.Sync(ctx)
	if c.syncOptional && errors.Is(err, checkpoint.ErrUnwritable) {
		c.location.SyncedTo, c.location.SyncedBoundSecs = "", 0
		return nil
	}
	return err
}

func runningJob(work *plan.Work, cluster Cluster) plan.JobProgress {
	job := work.Job
	job.Pin = work.Pin
	job.Attempt, job.ClusterID, job.Running = cmp.Or(job.Attempt, rand.Text()), cmp.Or(cluster.ID, job.ClusterID), true
	job.Existing, job.Redo = map[string]int64{}, map[string]bool{}
	for _, q := range work.Queues {
		if q.Start.Existing > 0 {
			job.Existing[q.Key()] = q.Start.Existing
		}
		if job.Delivered() && !q.VerifiedEarlier {
			job.Redo[q.Key()] = true
		}
	}
	return job
}

// SaveQueue records the progress of the queue with that [plan.Queue.Key].
func (c *Checkpoint) SaveQueue(ctx context.Context, key string, progress plan.QueueProgress) error {
	return c.entries.Save(ctx, key, progress)
}

// SaveVerified keeps a later run from counting queues that shovels or federation have drained.
func (c *Checkpoint) SaveVerified(ctx context.Context) error {
	// A job that had finished before must write its links again.
	c.job.Verified, c.job.Finished, c.job.Redo = true, false, nil
	return c.entries.Save(ctx, jobKey, c.job)
}

// End records that the run ended without being killed.
func (c *Checkpoint) End(ctx context.Context, finished bool) error {
	c.job.Running = false
	if finished {
		c.job = plan.JobProgress{Attempt: c.job.Attempt, ClusterID: c.job.ClusterID, Pin: c.job.Pin, Finished: true}
	}
	return c.entries.Save(ctx, jobKey, c.job)
}

// Forget drops the checkpoint and its synced copy.
func (c *Checkpoint) Forget(ctx context.Context) error {
	// The index goes last, or a second try could not find the entries.
	if err := c.entries.Forget(ctx); err != nil || c.addressIndex == nil {
		return err
	}
	return c.addressIndex.Forget(ctx)
}

// Close syncs the checkpoint a last time, and lets another run open it.
func (c *Checkpoint) Close(ctx context.Context) error {
	return errors.Join(c.closeAddressIndex(ctx), c.entries.Close(ctx))
}

func (c *Checkpoint) closeAddressIndex(ctx context.Context) error {
	index := c.addressIndex
	if c.addressIndex = nil; index == nil {
		return nil
	}
	return index.Close(ctx)
}

const (
	defaultFile    = "restore.db"
	defaultSyncKey = ".checkpoints/restore"
)

// Cluster is the same through every node of a cluster. Importing an export
// copies the id to another cluster, so a node's name is needed too.
// A field is empty if the user may not read it.
type Cluster struct {
	ID        string `json:"id"`
	FirstNode string `json:"first_node"`
}

// IdentifyCluster returns the zero Cluster if client is nil.
func IdentifyCluster(ctx context.Context, client *management.Client) (cluster Cluster, err error) {
	if client == nil {
		return cluster, nil
	}
	if cluster.ID, err = client.ClusterID(ctx); cluster.ID != "" {
		cluster.FirstNode, err = client.FirstNode(ctx)
	}
	return cluster, err
}

// Options say, beside the job, which checkpoint to open and how.
type Options struct {
	ManifestChecksum string
	Cluster          Cluster
	ReadOnly         bool
	// SyncByDefault keeps a copy in storage, if that is writable, although the job asks for none.
	SyncByDefault bool
	Log           *slog.Logger
}

// Open finds the job's checkpoint. It is stored under the cluster where that can be
// identified, and else under the address. The address then leads to the cluster's
// checkpoint, for a user with fewer rights and for a caller that has no broker.
func Open(ctx context.Context, job config.Job, store storage.Store, options Options) (*Checkpoint, error) {
	where, err := locate(job, store, options)
	if err != nil {
		return nil, err
	}
	open := func(place any) (*checkpoint.Checkpoint, error) {
		return checkpoint.Open(ctx, config.Fingerprint("restore", options.ManifestChecksum, place, job.Restore, job.Triggers), where)
	}
	c := &Checkpoint{
		cluster: options.Cluster, syncOptional: where.RemoteOptional,
		location: report.Checkpoint{Path: where.Path, SyncedTo: where.RemoteKey, SyncedBoundSecs: where.SyncInterval.Seconds()},
	}
	if c.entries, err = open(job.Target.Address()); err != nil {
		return nil, err
	}
	underAddress, err := c.loadAddressIndex()
	if err == nil && !underAddress {
		var entries *checkpoint.Checkpoint
		if entries, err = open(c.storedUnder); err == nil {
			c.addressIndex, c.entries = c.entries, entries
		}
	}
	if err != nil {
		return nil, errors.Join(err, c.Close(ctx))
	}
	return c, nil
}

// loadAddressIndex reads the address's checkpoint, to learn where the job is stored.
func (c *Checkpoint) loadAddressIndex() (underAddress bool, err error) {
	if began, err := c.entries.Load(jobKey, new(plan.JobProgress)); began || err != nil {
		return true, err
	}
	known, err := c.entries.Load(clusterKey, &c.storedUnder)
	if c.replaced = known && c.cluster.ID != "" && c.cluster.ID != c.storedUnder.ID; c.replaced || !known {
		c.storedUnder = c.cluster
	}
	return c.storedUnder.FirstNode == "", err
}

func locate(job config.Job, store storage.Store, options Options) (where checkpoint.Options, err error) {
	offsets := cmp.Or(job.OffsetStorage, new(config.OffsetStorage))
	where = checkpoint.Options{
		Path:     cmp.Or(job.Restore.CheckpointState, offsets.DBPath),
		ReadOnly: options.ReadOnly, Exclusive: true, RemoteKey: offsets.S3Key, Log: options.Log,
	}
	if where.Path == "" {
		if where.Path, err = checkpoint.DefaultPath(defaultFile, job.Restore.SpoolDir); err != nil {
			return where, err
		}
	}
	if where.RemoteKey == "" && options.SyncByDefault {
		where.RemoteKey, where.RemoteOptional = defaultSyncKey, true
	}
	if where.RemoteKey != "" {
		where.Remote, where.SyncInterval = store, job.SyncInterval()
	}
	return where, checkpoint.CheckPath(where.Path)
}
