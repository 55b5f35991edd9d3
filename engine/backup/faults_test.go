package backup_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestAnInterruptAtAnyStepKeepsTheOrder(t *testing.T) {
	t.Parallel()
	const depth = 4000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.backUp(t) // Only a queue that was read before can be rotated.
		f.job.BackupID = "b"
		for _, step := range []event.Kind{event.QueueStarted, event.Read, event.Released} {
			ctx, interrupt := context.WithCancel(t.Context())
			f.onEvent = func(e event.Event) {
				if e.Kind == step {
					interrupt()
				}
			}
			if _, err := f.try(ctx); !errors.Is(err, context.Canceled) {
				t.Fatalf("interrupted at %s, the backup gave %v", step, err)
			}
			interrupt()
			f.wantNoManifest(t)
		}
		f.onEvent = nil
		f.wantCaptured(t, f.backUp(t), "q", depth)
		f.DrainInOrder(t, "q", depth)
	})
}

const doomedJobVariable = "BACKUP_TEST_DOOMED_JOB"

// doomedJob is run by a process that kills itself on reading the named queue.
type doomedJob struct {
	Job     config.Job
	Dir     string
	KillsAt string
}

func runDoomedJob() {
	var doomed doomedJob
	if err := json.Unmarshal([]byte(os.Getenv(doomedJobVariable)), &doomed); err != nil {
		panic(err)
	}
	store, err := filesystem.New(doomed.Dir)
	if err != nil {
		panic(err)
	}
	self, _ := os.FindProcess(os.Getpid())
	_, err = backup.Run(context.Background(), doomed.Job, store, event.Observer{OnEvent: func(e event.Event) {
		if e.Kind == event.Read && e.Queue == doomed.KillsAt {
			_ = self.Kill()
			select {}
		}
	}}, backup.Options{})
	panic(fmt.Sprint("the job outlived its doom: ", err))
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
		dir, spool := t.TempDir(), t.TempDir()
		f.job.BackupID, f.job.Backup.MaxConcurrentQueues, f.job.Backup.SpoolDir = "killed", 1, spool
		f.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite, DBPath: filepath.Join(t.TempDir(), "offsets.db")}
		encoded, err := json.Marshal(doomedJob{Job: f.job, Dir: dir, KillsAt: "b"})
		must(t, err)
		doomed := exec.CommandContext(t.Context(), os.Args[0])
		doomed.Env = append(os.Environ(), doomedJobVariable+"="+string(encoded))
		if output, _ := doomed.CombinedOutput(); len(output) > 0 {
			t.Fatalf("%s", output)
		}

		f.store, err = filesystem.New(dir)
		must(t, err)
		entries, err := f.archive(t).List(t.Context())
		if err != nil || len(entries) != 1 || entries[0].Status != archive.Unfinished {
			t.Errorf("the catalogue is %+v, %v", entries, err)
		}
		if _, err := f.archive(t).Open(t.Context(), archive.Ref{ID: config.Latest}); err == nil {
			t.Error("the unfinished backup is the latest")
		}
		if left, _ := os.ReadDir(spool); len(left) > 0 {
			t.Errorf("the spool outlived the process: %v", left)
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

func TestABackupResumesOnAnotherMachineFromTheSyncedCheckpoint(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	for _, name := range []string{"a", "b"} {
		f.Declare(t, name, testbed.Classic, nil)
		f.Publish(t, "", name, 1000, testbed.Numbered(0, 2000))
	}
	onMachine := func() {
		f.job.OffsetStorage = &config.OffsetStorage{
			Backend: config.CheckpointSQLite, DBPath: filepath.Join(t.TempDir(), "offsets.db"), S3Key: "state/offsets.db",
		}
	}
	f.job.BackupID, f.job.Backup.MaxConcurrentQueues = "moved", 1
	onMachine()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	f.onEvent = func(e event.Event) {
		if e.Queue == "b" {
			interrupt()
		}
	}
	if _, err := f.try(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	f.Drain(t, "a", 1000)

	onMachine()
	m := f.backUp(t)

	f.wantCaptured(t, m, "a", 1000)
	f.wantCaptured(t, m, "b", 1000)
}

func TestADroppedConnectionIsReadAgain(t *testing.T) {
	t.Parallel()
	const depth = 3000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Publish(t, "", "q", depth, testbed.Numbered(0, 1000))
		network := proxy.New(t, f.Broker.AMQPPort)
		network.DropAfter(proxy.ToClient, 1_000_000)
		f.job.Source.AMQPURL = config.Secret(f.URLVia(network.Port()))

		f.wantCaptured(t, f.backUp(t), "q", depth)

		wantWords(t, f.log.String(), "the read was cut off")
		f.DrainInOrder(t, "q", depth)
	})
}

func TestAWrongLoginFailsAtOnceAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	const wrong = "not-the-password"
	for name, c := range map[string]struct {
		spoil func(*fixture)
		words string
	}{
		"amqp password": {func(f *fixture) {
			f.job.Source.AMQPURL = config.Secret(f.URLFor(testbed.User{Name: testbed.Username, Password: wrong}))
		}, "amqp_url"},
		"management password": {func(f *fixture) { f.job.Source.ManagementPassword = wrong }, "management_password"},
		"amqp port":           {func(f *fixture) { f.job.Source.AMQPURL = config.Secret(f.URLVia(testbed.FreePort(t))) }, "broker is running"},
		"port of another protocol": {func(f *fixture) {
			f.job.Source.AMQPURL = config.Secret(f.URLVia(f.Broker.AMQPTLSPort))
		}, "tls.enabled"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testbed.Source(t))
			c.spoil(f)
			_, err := f.try(t.Context())
			text := fmt.Sprint(err)
			wantWords(t, text, c.words)
			if strings.Contains(text, wrong) || strings.Contains(text, testbed.Password) {
				t.Errorf("the error shows a password: %s", text)
			}
		})
	}
}
