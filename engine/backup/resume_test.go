package backup_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"testing"
	"time"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// failAtTheManifest leaves an unfinished backup with all its other files.
func (f *fixture) failAtTheManifest(t *testing.T) {
	t.Helper()
	store, outage := f.store, errors.New("outage")
	f.store = hookedStore{Store: store, beforeCreate: func(_ context.Context, key string) error {
		if path.Base(key) == "manifest.json" {
			return outage
		}
		return nil
	}}
	if _, err := f.try(t.Context()); !errors.Is(err, outage) {
		t.Fatal(err)
	}
	f.store = store
}

func TestABackupIsAsOldAsWhatItReuses(t *testing.T) {
	t.Parallel()
	for _, pruned := range []bool{false, true} {
		f := newFixture(t, testbed.Source(t))
		f.Declare(t, "q", testbed.Classic, nil)
		f.Fill(t, "q", 5)
		f.job.BackupID = "nightly"
		f.failAtTheManifest(t)
		if pruned {
			must(t, f.store.Delete(t.Context(), "nightly/queues/"+archive.QueueKey(f.Name, "q")+"/segment-0001.zst"))
		}
		time.Sleep(time.Millisecond) // Manifests count in these.

		second := time.Now().UnixMilli()
		if fresh := f.backUp(t).CreatedAt >= second; fresh != pruned {
			t.Errorf("with the first run's segment pruned = %t, the backup counts as fresh = %t", pruned, fresh)
		}
	}
}

func TestAFinishedBackupStandsOnlyForItsOwnClusterAndSecrecy(t *testing.T) {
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

	f.job.Source.Broker = newFixture(t, testbed.Target(t)).job.Source.Broker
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
	f.failAtTheManifest(t)

	key, err := age.GenerateHybridIdentity()
	must(t, err)
	f.job.Encryption = config.Encryption{Recipients: []string{key.Recipient().String()}, Identity: config.Secret(key.String())}
	f.wantCaptured(t, f.backUp(t), "q", 5)
	for object, err := range f.store.List(t.Context(), "nightly/") {
		must(t, err)
		if extension := path.Ext(object.Key); extension != ".age" && object.Key != "nightly/manifest.json" {
			t.Errorf("%s is still there", object.Key)
		}
	}
}
