package restore

import (
	"cmp"
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

const (
	checkpointFile = "restore.db"
	defaultSyncKey = ".checkpoints/restore"
	// clusterKey is the entry that leads from an address to a cluster's checkpoint.
	clusterKey = "cluster"
)

// clusterIdentity is the same through every node of a cluster. Importing an
// export copies the id to another cluster, so a node's name is needed too.
// A field is empty if the login may not read it.
type clusterIdentity struct {
	ID        string `json:"id"`
	FirstNode string `json:"first_node"`
}

func identifyCluster(ctx context.Context, client *management.Client) (cluster clusterIdentity, err error) {
	if client == nil {
		return cluster, nil
	}
	if cluster.ID, err = client.ClusterID(ctx); cluster.ID != "" {
		cluster.FirstNode, err = client.FirstNode(ctx)
	}
	return cluster, err
}

// fingerprint identifies the job at a place.
func (r *restore) fingerprint(manifestChecksum string, place any) string {
	return config.Fingerprint("restore", manifestChecksum, place, r.job.Restore, r.job.Triggers)
}

// openJournal finds the job's checkpoint. It is filed under the cluster where
// that can be identified, and else under the address. The address then leads to
// the cluster's, for a login with fewer rights and for [Forget], which has no broker.
func (r *restore) openJournal(ctx context.Context, manifestChecksum string, cluster clusterIdentity, access journalAccess) (*journal, error) {
	j := &journal{cluster: cluster}
	options, err := r.checkpointOptions(j, access)
	if err != nil {
		return nil, err
	}
	if j.saved, err = checkpoint.Open(ctx, r.fingerprint(manifestChecksum, r.job.Target.Address()), options); err != nil {
		return nil, err
	}
	atAddress, err := j.findHome()
	if err == nil && !atAddress {
		var home *checkpoint.Checkpoint
		if home, err = checkpoint.Open(ctx, r.fingerprint(manifestChecksum, j.home), options); err == nil {
			j.signpost, j.saved = j.saved, home
		}
	}
	if err != nil {
		return nil, errors.Join(err, j.close(ctx))
	}
	return j, nil
}

// findHome reads the address's checkpoint, to learn where the job is filed.
func (j *journal) findHome() (atAddress bool, err error) {
	if began, err := j.saved.Load(jobKey, new(plan.JobProgress)); began || err != nil {
		return true, err
	}
	known, err := j.saved.Load(clusterKey, &j.home)
	if j.replaced = known && j.cluster.ID != "" && j.cluster.ID != j.home.ID; j.replaced || !known {
		j.home = j.cluster
	}
	return j.home.FirstNode == "", err
}

func (r *restore) checkpointOptions(j *journal, access journalAccess) (options checkpoint.Options, err error) {
	offsets := cmp.Or(r.job.OffsetStorage, new(config.OffsetStorage))
	options = checkpoint.Options{
		Path:     cmp.Or(r.settings.CheckpointState, offsets.DBPath),
		ReadOnly: access == readOnly, Exclusive: true, RemoteKey: offsets.S3Key, Log: r.observer.Log(),
	}
	if options.Path == "" {
		if options.Path, err = checkpoint.DefaultPath(checkpointFile, r.settings.SpoolDir); err != nil {
			return options, err
		}
	}
	if err := checkpoint.CheckPath(options.Path); err != nil {
		return options, err
	}
	j.report = CheckpointReport{Path: options.Path, DuplicateBound: duplicateBound}
	if options.RemoteKey == "" && r.options.SyncByDefault {
		options.RemoteKey, options.RemoteOptional, j.syncOptional = defaultSyncKey, true, true
	}
	if options.RemoteKey != "" {
		options.Remote, options.SyncInterval = r.store, r.job.SyncInterval()
		j.report.SyncedTo, j.report.SyncedBoundSecs = options.RemoteKey, options.SyncInterval.Seconds()
	}
	return options, nil
}
