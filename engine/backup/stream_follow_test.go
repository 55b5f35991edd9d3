package backup_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func (f *fixture) makeContinuous() {
	f.job.BackupID = testbed.UniqueName("continuous")
	f.job.Backup.StopAtCurrentDepth, f.job.Backup.SegmentMaxIntervalMs = false, 50
}

// follow starts the job, and returns what stops it and gives its manifest.
func (f *fixture) follow(t *testing.T) (stop func() *manifest.Manifest) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	finish := f.start(ctx, t)
	return func() *manifest.Manifest {
		t.Helper()
		cancel()
		return finish()
	}
}

// awaitRunning waits for the job's last cycle to be running, with so many messages.
func (f *fixture) awaitRunning(t *testing.T, messages int64) {
	t.Helper()
	f.awaitManifest(t, func(m *manifest.Manifest) bool { return m.Status == manifest.Running && m.TotalMessages == messages })
}

func (f *fixture) awaitManifest(t *testing.T, wanted func(*manifest.Manifest) bool) (m *manifest.Manifest) {
	t.Helper()
	testbed.Eventually(t, func() error {
		id, err := catalog.LastCycle(t.Context(), f.archive(t), f.job.BackupID)
		if err != nil {
			return err
		}
		opened, err := catalog.Open(t.Context(), f.archive(t), archive.Ref{ID: id})
		if err != nil {
			return fmt.Errorf("%w\n%s", err, f.log.String())
		}
		if m = opened.Manifest; !wanted(m) {
			return fmt.Errorf("%s is %s with %d messages\n%s", id, m.Status, m.TotalMessages, f.log.String())
		}
		return nil
	})
	return m
}

func TestContinuousBackupFollowsMoreStreamsThanItReadsAtOnce(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.makeContinuous()
		f.job.Backup.MaxConcurrentQueues = 1
		streams := []streamtest.Stream{streamtest.New(t, f.VHost, "a", nil), streamtest.New(t, f.VHost, "b", nil), streamtest.New(t, f.VHost, "deleted", nil)}
		f.Fill(t, "a", 10)
		f.Declare(t, "queue", testbed.Classic, nil)
		f.Fill(t, "queue", 5)
		var lagEvents atomic.Int64
		f.onEvent = func(e event.Event) {
			if e.Kind == event.StreamLag {
				lagEvents.Add(1)
			}
		}

		stop := f.follow(t)
		f.awaitRunning(t, 15)
		f.DrainInOrder(t, "queue", 5)
		for _, s := range streams {
			s.Append(t, streamtest.Numbered(t, 10, 20, 0)...)
		}
		f.awaitRunning(t, 75)
		f.deleteStream(t, "deleted")
		f.awaitManifest(t, func(m *manifest.Manifest) bool { return entryOf(t, m, "deleted").Status == manifest.Truncated })
		streams[0].StoreOffset(t, "app", 12)

		m := stop()
		f.wantEntries(t, m, "a", streams[0].Read(t))
		f.wantEntries(t, m, "b", streams[1].Read(t))
		f.wantCaptured(t, m, "queue", 5)
		if m.Status != manifest.Partial || m.CompletedAt == 0 || entryOf(t, m, "a").Stream.ConsumerOffsets["app"] != 12 || lagEvents.Load() == 0 {
			t.Errorf("after %d lag events the manifest is %+v", lagEvents.Load(), m)
		}
	})
}

func TestStoppingStoresWhatIsNotYetFlushed(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, f *fixture, _ bool) {
		f.makeContinuous()
		f.job.Backup.SegmentMaxIntervalMs = 3_600_000
		streamtest.New(t, f.VHost, "events", nil)
		f.Fill(t, "events", 10)
		var read atomic.Int64
		f.onEvent = func(e event.Event) {
			if e.Kind == event.Read {
				read.Add(e.Messages)
			}
		}
		awaitRead := func(want int64) {
			testbed.Eventually(t, func() error {
				if got := read.Load(); got != want {
					return fmt.Errorf("read %d, want %d", got, want)
				}
				return nil
			})
		}

		stop := f.follow(t)
		awaitRead(10)
		f.Publish(t, "", "events", 90, testbed.Numbered(10, 0))
		awaitRead(100)
		if m := stop(); m.Status != manifest.Complete || m.TotalMessages != 100 {
			t.Errorf("the backup is %s with %d messages", m.Status, m.TotalMessages)
		}
	})
}

func TestStoppingReadsToTheEndOrSaysThatItCouldNot(t *testing.T) {
	t.Parallel()
	for name, reachable := range map[string]bool{"behind": true, "in an outage": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testbed.Source(t))
			f.makeContinuous()
			s := streamtest.New(t, f.VHost, "events", nil)
			f.Fill(t, s.Name, 10)
			link := proxy.New(t, f.Broker.StreamPort)
			f.job.Source.StreamPort = link.Port()
			stop := f.follow(t)
			f.awaitRunning(t, 10)
			link.Refuse()
			link.DropAll()
			f.awaitLog(t, "out of reach")
			f.Fill(t, s.Name, 5)

			if reachable {
				link.Heal()
				f.wantEntries(t, stop(), s.Name, s.Read(t))
				return
			}
			m := stop()
			if m.Status != manifest.Partial || m.TotalMessages != 10 {
				t.Errorf("the backup is %s with %d messages", m.Status, m.TotalMessages)
			}
			wantWords(t, entryOf(t, m, s.Name).Reason, "before it had caught up", "out of reach", "take another backup")
		})
	}
}

func TestContinuousBackupOutlastsARefusal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.makeContinuous()
	s := streamtest.New(t, f.VHost, "events", nil)
	f.Fill(t, s.Name, 10)
	user, link := f.User(t, testbed.FullAccess, "management"), proxy.New(t, f.Broker.StreamPort)
	f.loginAs(user)
	f.job.Source.StreamPort = link.Port()
	stop := f.follow(t)
	f.awaitRunning(t, 10)

	f.Grant(t, user.Name, testbed.Permissions{Configure: ".*", Write: ".*", Read: "^$"})
	link.DropAll()
	f.awaitLog(t, "lacks permission")
	f.Grant(t, user.Name, testbed.FullAccess)
	f.Fill(t, s.Name, 5)
	f.awaitRunning(t, 15)
	f.wantEntries(t, stop(), s.Name, s.Read(t))
}
