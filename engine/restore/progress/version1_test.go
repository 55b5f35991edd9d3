package progress

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// testdata/version1 is what version 1 left of a restore that was interrupted after
// the queue "audit" and 20 messages of "orders". Never write it again.
const version1Checksum = "sha256:b51d20be9b23f7d4c48c825aea84af4d1290ed62a6e5f0bbbda338801dfd4601"

var version1Cluster = Cluster{ID: "rabbitmq-cluster-id-Mb1TGWdsVgktLzqLEa41SA", FirstNode: "rabbit26268@localhost"}

// openVersion1 loads a copy of the job's checkpoint that lacks one path.
func openVersion1(t *testing.T, lost string, url config.Secret, cluster Cluster) plan.Progress {
	t.Helper()
	dir := t.TempDir()
	noError(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	noError(t, os.RemoveAll(filepath.Join(dir, lost)))
	store, err := filesystem.New(filepath.Join(dir, "storage"))
	noError(t, err)

	job := config.Default()
	job.Target, job.Triggers = &config.Broker{AMQPURL: url}, map[string]string{"drill": "1"}
	job.OffsetStorage = &config.OffsetStorage{S3Key: "state/restore.db"}
	job.Restore.CheckpointState = filepath.Join(dir, "restore.db")
	job.Restore.Queues.Include = []string{"orders", "audit"}
	job.Restore.VhostMapping, job.Restore.QueueMapping = map[string]string{"shop": "shop-copy"}, map[string]string{"orders": "orders-again"}
	job.Restore.TimeWindowStart = new(config.Instant(1_700_000_000_000))

	c, err := Open(t.Context(), job, store, Options{ManifestChecksum: version1Checksum, Cluster: cluster, Log: slog.New(slog.DiscardHandler)})
	noError(t, err)
	t.Cleanup(func() { noError(t, c.Close(t.Context())) })
	progress, err := c.Load()
	noError(t, err)
	return progress
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARestoreInterruptedUnderVersion1Resumes(t *testing.T) {
	t.Parallel()
	wantJob := plan.JobProgress{
		Attempt: "W2UY3ARVJHPNWZXEKBZWUYKRO4", ClusterID: version1Cluster.ID, Existing: map[string]int64{`queue "shop" "orders"`: 3},
	}
	wantQueues := map[string]plan.QueueProgress{
		"audit":  {StartedAt: time.Date(2027, 1, 2, 9, 18, 54, 1639025, time.UTC), Confirmed: 5, Done: true},
		"orders": {StartedAt: time.Date(2027, 1, 2, 9, 18, 54, 6592870, time.UTC), Confirmed: 20, Existing: 3},
	}
	for name, c := range map[string]struct {
		lost    string
		url     config.Secret
		cluster Cluster
	}{
		"from its file, by the cluster":        {"storage", "amqp://another-node", version1Cluster},
		"from its file, by the address":        {"storage", "amqp://127.0.0.1:26268", Cluster{}},
		"from its synced copy, by the cluster": {"restore.db", "amqp://another-node", version1Cluster},
		"from its synced copy, by the address": {"restore.db", "amqp://127.0.0.1:26268", Cluster{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			progress := openVersion1(t, c.lost, c.url, c.cluster)
			queues := map[string]plan.QueueProgress{}
			for name := range wantQueues {
				queue := plan.Queue{Transfer: plan.Transfer{Source: plan.QueueName{Vhost: "shop", Name: name}}}
				queues[name] = progress.Queues[queue.Key()]
			}
			if diff := cmp.Diff(wantJob, progress.Job) + cmp.Diff(wantQueues, queues); diff != "" {
				t.Errorf("progress (-want +got):\n%s", diff)
			}
		})
	}
}
