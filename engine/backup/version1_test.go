package backup

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// testdata/version1 is what version 1 left of a backup that was interrupted after
// the queue "audit" and two segments of the stream "events". Never write it again.
const version1Cluster = "rabbit16324@vm"

func version1Job(checkpointPath string) config.Job {
	job := config.Default()
	job.BackupID, job.Labels, job.Triggers = "first", map[string]string{"schedule": "nightly"}, map[string]string{"release": "7"}
	job.Source = &config.Source{Queues: config.Selection{Vhosts: []string{"shop"}, Exclude: []string{"*-dead"}}}
	job.Backup.ForceQueues = []string{"none-*"}
	job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite, DBPath: checkpointPath, S3Key: "state/offsets.db"}
	return job
}

func version1Queue(name string) discover.Queue {
	return discover.Queue{Queue: management.Queue{Vhost: "shop", Name: name}}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// copyVersion1 returns a copy's directory and its storage.
func copyVersion1(t *testing.T) (string, *filesystem.Store) {
	t.Helper()
	dir := t.TempDir()
	noError(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	store, err := filesystem.New(filepath.Join(dir, "storage"))
	noError(t, err)
	return dir, store
}

// wantKept checks that read has every field that the checkpoint has under key.
func wantKept(t *testing.T, p progress, key string, read any) {
	t.Helper()
	var saved, again map[string]any
	if found, err := p.Load(key, &saved); !found {
		t.Fatalf("the checkpoint has no entry %q: %v", key, err)
	}
	encoded, err := json.Marshal(read)
	noError(t, err)
	noError(t, json.Unmarshal(encoded, &again))
	for field, value := range saved {
		if diff := cmp.Diff(value, again[field]); diff != "" {
			t.Errorf("%s of %s (-saved +read):\n%s", field, key, diff)
		}
	}
}

func TestABackupInterruptedUnderVersion1Resumes(t *testing.T) {
	t.Parallel()
	for from, lost := range map[string]string{"its file": "storage/state", "its synced copy": "backup.db"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			dir, store := copyVersion1(t)
			noError(t, os.RemoveAll(filepath.Join(dir, lost)))
			job := version1Job(filepath.Join(dir, "backup.db"))
			backups, err := archive.New(store, job.Encryption)
			noError(t, err)
			draft := backups.NewDraft(job.BackupID, archive.WriteOptions{})
			opened, err := openCheckpoint(t.Context(), job, version1Cluster, store, slog.Default())
			noError(t, err)
			p := progress{opened}
			defer func() { noError(t, p.Close(t.Context())) }()

			audit, found, err := p.finishedQueue(t.Context(), draft, version1Queue("audit"))
			if !found || audit.MessageCount != 5 {
				t.Fatalf("the finished queue is %+v, found %t, error %v", audit, found, err)
			}
			wantKept(t, p, "queue/shop/audit", audit)

			events, err := p.resumeStream(t.Context(), draft, nil, version1Queue("events"), job.Backup)
			if len(events.Segments) != 2 {
				t.Fatalf("the unfinished stream is %+v, error %v", events, err)
			}
			wantKept(t, p, "stream/shop/events/0", events.Segments[0])
			wantKept(t, p, "stream/shop/events/1", events.Segments[1])
			events.Segments = nil
			wantKept(t, p, "stream/shop/events", streamProgress{Entry: events, Segments: 2})
		})
	}
}
