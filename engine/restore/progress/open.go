package progress

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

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
