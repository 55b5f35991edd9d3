package backup_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const killedJobVariable = "BACKUP_TEST_KILLED_JOB"

// killedJob is run by a process that kills itself on reading the named queue.
type killedJob struct {
	Job     config.Job
	Dir     string
	KillsAt string
	Pace    follow.Pace
}

func runKilledJob() {
	var child killedJob
	if err := json.Unmarshal([]byte(os.Getenv(killedJobVariable)), &child); err != nil {
		panic(err)
	}
	store, err := filesystem.New(child.Dir)
	if err != nil {
		panic(err)
	}
	self, _ := os.FindProcess(os.Getpid())
	_, err = backup.Run(context.Background(), child.Job, store, event.Observer{OnEvent: func(e event.Event) {
		if e.Kind == event.Read && e.Queue == child.KillsAt {
			_ = self.Kill()
			select {}
		}
	}}, backup.Options{Pace: child.Pace})
	panic(fmt.Sprint("the job was not killed: ", err))
}

// processToKill moves the job's storage to disk, and returns a process that has yet to start on it.
func (f *fixture) processToKill(t *testing.T, killsAt string) *exec.Cmd {
	t.Helper()
	dir := t.TempDir()
	store, err := filesystem.New(dir)
	must(t, err)
	f.store = store
	job, err := json.Marshal(killedJob{Job: f.job, Dir: dir, KillsAt: killsAt, Pace: f.pace})
	must(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), killedJobVariable+"="+string(job))
	return child
}

func TestAKilledBackupIsUnfinishedAndResumes(t *testing.T) {
	t.Parallel()
	const depth = 1000
	queues := []string{"a", "b", "c"}
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for _, name := range queues {
			f.Declare(t, name, queueType, nil)
			f.Publish(t, "", name, depth, testbed.Numbered(0, 2000))
		}
		spool := t.TempDir()
		f.job.BackupID, f.job.Backup.MaxConcurrentQueues, f.job.Backup.SpoolDir = "killed", 1, spool
		f.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite, DBPath: filepath.Join(t.TempDir(), "offsets.db")}
		if output, err := f.processToKill(t, "b").CombinedOutput(); !errors.As(err, new(*exec.ExitError)) || len(output) > 0 {
			t.Fatalf("the job was not killed, and ended with %v: %s", err, output)
		}

		entries, err := catalog.List(t.Context(), f.archive(t))
		if err != nil || len(entries) != 1 || entries[0].Status != manifest.Unfinished {
			t.Errorf("the catalogue is %+v, %v", entries, err)
		}
		if _, err := catalog.Open(t.Context(), f.archive(t), archive.Ref{ID: config.Latest}); err == nil {
			t.Error("the unfinished backup is the latest")
		}
		if left, err := os.ReadDir(spool); err != nil || len(left) > 0 {
			t.Errorf("the process left a spool of %v, %v", left, err)
		}

		f.onEvent = func(e event.Event) {
			if e.Kind == event.Read && e.Queue == "a" {
				t.Error("the finished queue was read again")
			}
		}
		m := f.backUp(t)
		for _, name := range queues {
			f.wantCaptured(t, m, name, depth)
			f.DrainInOrder(t, name, depth)
		}
	})
}

func TestKilledContinuousBackupIsWholeAndResumesWithoutItsCheckpoint(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.makeContinuous()
	s := streamtest.New(t, f.VHost, "events", nil)
	s.AppendOddities(t)
	trigger := streamtest.New(t, f.VHost, "trigger", nil)
	f.Declare(t, "queue", testbed.Classic, nil)
	f.Fill(t, "queue", 5)
	child := f.processToKill(t, trigger.Name)
	child.Env = append(child.Env, "XDG_STATE_HOME="+t.TempDir())
	must(t, child.Start())
	f.awaitRunning(t, 35)
	f.Fill(t, trigger.Name, 1)
	if child.Wait() == nil {
		t.Fatal("the job was not killed")
	}
	left := f.open(t, f.job.BackupID).Manifest
	f.wantEntries(t, left, s.Name, s.Read(t))

	f.pace.ClaimLapse = time.Second
	f.DrainInOrder(t, "queue", 5)
	s.Append(t, streamtest.Numbered(t, 0, 10, 0)...)
	stop := f.follow(t)
	f.awaitRunning(t, 46)
	m := stop()
	f.wantEntries(t, m, s.Name, s.Read(t))
	f.wantCaptured(t, m, "queue", 5)
	if m.Status != manifest.Complete || m.CreatedAt != left.CreatedAt {
		t.Errorf("the backup is %s, created at %d and not %d", m.Status, m.CreatedAt, left.CreatedAt)
	}
}
