package backup_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestABackupIsAsOldAsWhatItReuses(t *testing.T) {
	t.Parallel()
	for _, pruned := range []bool{false, true} {
		f := newFixture(t, testbed.Source(t))
		f.Declare(t, "q", testbed.Classic, nil)
		f.Fill(t, "q", 5)
		f.job.BackupID = "nightly"
		f.failAt(t, "manifest.json")
		if pruned {
			must(t, f.store.Delete(t.Context(), "nightly/queues/"+manifest.QueueKey(f.Name, "q")+"/segment-0001.zst"))
		}
		awaitClock(t, time.Now().Add(time.Millisecond)) // Manifests tell the time no more finely than this.

		second := time.Now().UnixMilli()
		if fresh := f.backUp(t).CreatedAt >= second; fresh != pruned {
			t.Errorf("with the first run's segment pruned = %t, the backup counts as fresh = %t", pruned, fresh)
		}
	}
}

func TestAFinishedBackupStandsOnlyForItsOwnClusterAndEncryption(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 5)
	f.job.BackupID, f.job.OffsetStorage = "nightly", &config.OffsetStorage{Backend: config.CheckpointMemory}
	taken := f.backUp(t)

	key, err := age.GenerateHybridIdentity()
	must(t, err)
	f.job.Encryption.Recipients = []string{key.Recipient().String()}
	_, err = f.try(t.Context())
	wantWords(t, fmt.Sprint(err), "not encrypted", "another backup_id")
	f.job.Encryption.Recipients = nil

	f.job.Source.Broker = streamtest.Settings(testbed.Target(t).VHost(t))
	_, err = f.try(t.Context())
	wantWords(t, fmt.Sprint(err), taken.SourceCluster, "another backup_id")

	// The loss of the source must not keep a job from its backup.
	f.job.Source.ManagementURL = "http://" + testbed.Addr(testbed.FreePort(t))
	f.wantCaptured(t, f.backUp(t), "q", 5)
	wantWords(t, f.log.String(), "cannot be asked")
}

func TestARerunThatEncryptsLeavesNothingOfTheRunThatDidNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 5)
	f.job.BackupID, f.job.Backup.IncludeDefinitions = "nightly", true
	f.failAt(t, "manifest.json")

	key, err := age.GenerateHybridIdentity()
	must(t, err)
	f.job.Encryption = config.Encryption{Recipients: []string{key.Recipient().String()}, Identity: config.Secret(key.String())}
	f.wantCaptured(t, f.backUp(t), "q", 5)
	for _, key := range storagetest.Keys(t, f.store, "nightly/") {
		if path.Ext(key) != ".age" && key != "nightly/manifest.json" {
			t.Errorf("%s is still there", key)
		}
	}
}

func TestAFinishedIDIsNeverWrittenAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 5)
	f.job.BackupID = "nightly"
	first, err := f.try(t.Context())
	must(t, err)

	if _, err := f.try(t.Context()); !errors.Is(err, archive.ErrFinished) {
		t.Errorf("a second run gave %v", err)
	}
	f.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointMemory}
	if again, err := f.try(t.Context()); err != nil || !again.AlreadyFinished || again.Checksum != first.Checksum {
		t.Errorf("with offset_storage, a second run gave %+v, %v", again, err)
	}
	must(t, f.store.Delete(t.Context(), "nightly/"+entryOf(t, first.Manifest, "q").Segments[0].Key))
	_, err = f.try(t.Context())
	wantWords(t, fmt.Sprint(err), "damaged")
	f.job.Labels = map[string]string{"another": "job"}
	if _, err := f.try(t.Context()); !errors.Is(err, archive.ErrFinished) {
		t.Errorf("another job under the id gave %v", err)
	}
}

func TestJobsRacingOnOneIDLeaveOneWholeBackup(t *testing.T) {
	t.Parallel()
	const depth = 3000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.job.BackupID = "raced"
		var started sync.WaitGroup
		started.Add(2)
		f.store = hookedStore{Store: f.store, beforeCreate: func(_ context.Context, key string) error {
			if path.Base(key) == "manifest.json" {
				started.Wait()
			}
			return nil
		}}
		f.onEvent = func(e event.Event) {
			if e.Kind == event.QueueStarted {
				if e.Messages != depth {
					t.Errorf("a job found %d messages: it ran while the other held them", e.Messages)
				}
				started.Done()
			}
		}

		errs := make(chan error, 2)
		for range 2 {
			// As on two machines: no lock file in common.
			racer := &fixture{job: f.job, store: f.store, onEvent: f.onEvent}
			racer.job.OffsetStorage = &config.OffsetStorage{DBPath: filepath.Join(t.TempDir(), "offsets.db")}
			go func() {
				_, err := racer.try(t.Context())
				errs <- err
			}()
		}
		if first, second := next(t, errs), next(t, errs); (first == nil) == (second == nil) || !errors.Is(errors.Join(first, second), archive.ErrFinished) {
			t.Fatalf("the jobs ended with %v and %v, want one to find the id taken", first, second)
		}
		f.wantCaptured(t, f.open(t, "raced").Manifest, "q", depth)
		f.DrainInOrder(t, "q", depth)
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
		t.Fatalf("the interrupted backup gave %v", err)
	}
	f.Drain(t, "a", 1000)

	onMachine()
	m := f.backUp(t)

	f.wantCaptured(t, m, "a", 1000)
	f.wantCaptured(t, m, "b", 1000)
}
