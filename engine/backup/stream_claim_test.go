package backup_test

import (
	"errors"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestASecondMachineIsRefusedAContinuousBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.makeContinuous()
	f.pace.ClaimLapse = time.Second
	s := streamtest.New(t, f.VHost, "events", nil)
	f.Fill(t, s.Name, 10)
	stop := f.follow(t)
	f.awaitRunning(t, 10)

	// Its own checkpoint file stands for another machine, and it has the default timeout.
	second := &fixture{VHost: f.VHost, job: f.job, store: f.store}
	second.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite, DBPath: t.TempDir() + "/offsets.db"}
	if _, err := second.try(t.Context()); !errors.Is(err, archive.ErrClaimed) {
		t.Fatalf("the second job ended with %v", err)
	}

	f.Fill(t, s.Name, 5)
	f.awaitRunning(t, 15)
	m := stop()
	f.wantEntries(t, m, s.Name, s.Read(t))
	if m.Status != manifest.Complete {
		t.Errorf("the backup is %s", m.Status)
	}
}
