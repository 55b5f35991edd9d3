package backup_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// continuousFixture looks for new streams often.
func continuousFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, testbed.Source(t))
	f.makeContinuous()
	f.pace = follow.Pace{LookEvery: 250 * time.Millisecond, ShortestCycle: time.Millisecond}
	return f
}

// leaveRunning leaves what a kill would, once the job has stored at least so many messages.
func (f *fixture) leaveRunning(t *testing.T, messages int64) *manifest.Manifest {
	t.Helper()
	stop := f.follow(t)
	running := f.awaitManifest(t, func(m *manifest.Manifest) bool { return m.Status == manifest.Running && m.TotalMessages >= messages })
	data, err := json.Marshal(running)
	stop()
	must(t, errors.Join(err, storage.PutBytes(t.Context(), f.store, running.BackupID+"/manifest.json", data)))
	return running
}

func TestStreamsThatAppearOrGrowLaterAreFollowed(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	f.job.Backup.IncludeDefinitions, f.job.Source.Queues.MinMessages, f.job.Source.Queues.Exclude = true, 5, []string{"unwanted*"}
	first, shallow := streamtest.New(t, f.VHost, "first", nil), streamtest.New(t, f.VHost, "shallow", nil)
	f.Fill(t, first.Name, 10)
	f.Fill(t, shallow.Name, 4)
	stop := f.follow(t)
	f.awaitRunning(t, 10)

	streamtest.New(t, f.VHost, "unwanted", nil)
	later := streamtest.New(t, f.VHost, "born-later", nil)
	for _, name := range []string{"unwanted", later.Name, shallow.Name} {
		f.Fill(t, name, 6)
	}
	f.awaitRunning(t, 26)
	m := stop()
	for _, s := range []streamtest.Stream{first, shallow, later} {
		f.wantEntries(t, m, s.Name, s.Read(t))
	}
	definitions, err := f.open(t, m.BackupID).Definitions(t.Context())
	if err != nil || len(m.Queues) != 3 || !strings.Contains(string(definitions), later.Name) {
		t.Errorf("%d queues, and the definitions (%v) are %s", len(m.Queues), err, definitions)
	}
}

func TestAVhostThatOpensLateIsFollowedAndNotLeftUnread(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	user := f.User(t, testbed.FullAccess, "monitoring")
	f.loginAs(user)
	f.job.Source.Queues.Vhosts = nil
	f.Fill(t, streamtest.New(t, f.VHost, "first", nil).Name, 1)
	stop := f.follow(t)
	f.awaitRunning(t, 1)

	late := f.Broker.VHost(t)
	late.Fill(t, streamtest.New(t, late, "late", nil).Name, 1)
	isLate := func(vhost manifest.UnreadVhost) bool { return vhost.Name == late.Name }
	published := int64(1)
	f.awaitManifest(t, func(m *manifest.Manifest) bool {
		f.Fill(t, "first", 1) // This has the manifest written again.
		published++
		return slices.ContainsFunc(m.UnreadVhosts, isLate)
	})
	late.Grant(t, user.Name, testbed.FullAccess)
	f.awaitRunning(t, published+1)
	if m := stop(); slices.ContainsFunc(m.UnreadVhosts, isLate) {
		t.Errorf("%q is still unread", late.Name)
	}
}

func TestAFullManifestEndsTheCycleAndTheNextIsWhole(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	f.pace.CycleSegments = 4
	s := streamtest.New(t, f.VHost, "events", nil)
	f.Declare(t, "queue", testbed.Classic, nil)
	f.Fill(t, "queue", 5)
	f.job.Backup.SegmentMaxIntervalMs = 500 // The queue's messages must share a segment.
	stop := f.follow(t)
	f.awaitRunning(t, 5)
	for i := range 2 {
		s.Append(t, streamtest.Numbered(t, i, 1, 0)...)
		f.awaitRunning(t, int64(5+i+1))
	}
	s.Append(t, streamtest.Numbered(t, 2, 1, 0)...)
	second := f.job.BackupID + ".cycle-2"
	f.awaitManifest(t, func(m *manifest.Manifest) bool { return m.BackupID == second && m.TotalMessages == 8 })

	ended := f.open(t, f.job.BackupID).Manifest
	for _, m := range []*manifest.Manifest{ended, stop()} {
		f.wantEntries(t, m, s.Name, s.Read(t))
		f.wantCaptured(t, m, "queue", 5)
	}
	if ended.Status != manifest.Complete || ended.ContinuedAs != second {
		t.Errorf("the first cycle is %s, and continued as %q", ended.Status, ended.ContinuedAs)
	}
	stop = f.follow(t)
	f.awaitManifest(t, func(m *manifest.Manifest) bool {
		return m.BackupID == catalog.NextCycle(second) && m.TotalMessages == 8
	})
	f.wantEntries(t, stop(), s.Name, s.Read(t))
}

func TestABacklogAloneDoesNotEndTheCycle(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	f.pace.CycleSegments, f.job.Backup.SegmentMaxBytes = 4, 1
	streamtest.New(t, f.VHost, "old", nil).Append(t, streamtest.Numbered(t, 0, 6, 0)...)
	stop := f.follow(t)
	f.awaitRunning(t, 6)
	// Following this one shows that the job has had a look.
	f.Fill(t, streamtest.New(t, f.VHost, "new", nil).Name, 1)
	f.awaitRunning(t, 7)
	if m := stop(); m.BackupID != f.job.BackupID {
		t.Errorf("the job went on as %q", m.BackupID)
	}
}

func TestTheNextCycleRecordsWhatRetentionTookInBetween(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	s := streamtest.New(t, f.VHost, "events", map[string]any{"x-max-length-bytes": 100_000, "x-stream-max-segment-size-bytes": 20_000})
	s.Append(t, streamtest.Numbered(t, 0, 10, 0)...)
	ended := f.leaveRunning(t, 10)
	ended.Status, ended.ContinuedAs = manifest.Complete, catalog.NextCycle(ended.BackupID)
	_, err := f.archive(t).NewDraft(ended.BackupID, archive.WriteOptions{}).Commit(t.Context(), ended)
	must(t, err)
	for s.Status(t).First <= 10 {
		s.Append(t, streamtest.Numbered(t, 0, 50, 1000)...)
	}
	if plan := f.plan(t); plan.BackupID != ended.ContinuedAs {
		t.Errorf("the plan is for %q", plan.BackupID)
	}

	running := f.leaveRunning(t, 1)
	entry := entryOf(t, running, s.Name)
	if diff := cmp.Diff([]manifest.Range{{First: 10, Last: entry.Segments[0].Offsets.First - 1}}, entry.Stream.Gaps); diff != "" {
		t.Error(diff)
	}

	// With the first cycle pruned, the job still finds its last.
	must(t, f.store.Delete(t.Context(), ended.BackupID+"/manifest.json"))
	stop := f.follow(t)
	f.awaitLog(t, "resuming the stream")
	f.Fill(t, s.Name, 1)
	f.awaitManifest(t, func(m *manifest.Manifest) bool { return m.TotalMessages > running.TotalMessages })
	if m := stop(); m.BackupID != ended.ContinuedAs || m.CreatedAt != running.CreatedAt {
		t.Errorf("the job went on as %q, created at %d", m.BackupID, m.CreatedAt)
	}
}

func TestStreamsDeletedOrReplacedAfterAKill(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	f.job.Source.Queues.Include = []string{"deleted", "replaced"}
	for _, name := range f.job.Source.Queues.Include {
		s := streamtest.New(t, f.VHost, name, nil)
		s.StoreOffset(t, "app", 3)
		f.Fill(t, name, 10)
	}
	f.leaveRunning(t, 20)
	f.deleteStream(t, "deleted")
	f.deleteStream(t, "replaced")
	s := streamtest.New(t, f.VHost, "replaced", nil)
	f.Fill(t, s.Name, 30)
	s.StoreOffset(t, "app", 8)

	stop := f.follow(t)
	f.awaitRunning(t, 30)
	f.wantEntries(t, stop(), s.Name, s.Read(t))
	ended := f.open(t, f.job.BackupID).Manifest
	for name, reason := range map[string]string{"deleted": "was deleted during", "replaced": "created again"} {
		entry := entryOf(t, ended, name)
		if entry.Status != manifest.Truncated || entry.MessageCount != 10 || entry.Stream.ConsumerOffsets["app"] != 3 {
			t.Errorf("%q is %s with %d messages and offsets %v", name, entry.Status, entry.MessageCount, entry.Stream.ConsumerOffsets)
		}
		wantWords(t, entry.Reason, reason)
	}
}

func TestRunningBackupThatLostASegmentIsNotResumed(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	f.Fill(t, streamtest.New(t, f.VHost, "events", nil).Name, 10)
	running := f.leaveRunning(t, 10)
	key := running.Queues[0].Segments[0].Key
	must(t, f.store.Delete(t.Context(), running.BackupID+"/"+key))
	_, err := f.try(t.Context())
	if err == nil {
		t.Fatal("it was resumed")
	}
	wantWords(t, err.Error(), key, "is missing", "another backup_id")
}
