package backup_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// listNoQueues has the management API answer each listing of the vhost's queues with none.
func (f *fixture) listNoQueues(t *testing.T) {
	t.Helper()
	api, err := url.Parse(f.Broker.ManagementURL())
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(api)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/queues/"+f.Name {
			_, _ = w.Write([]byte("[]"))
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.job.Source.ManagementURL = server.URL
}

func TestStreamDeletedBetweenTwoRunsStaysInTheBackup(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, f *fixture, _ bool) {
		f.Publish(t, "", streamtest.New(t, f.VHost, "events", nil).Name, 100, testbed.Numbered(0, 1000))
		f.job.BackupID, f.job.Backup.SegmentMaxBytes = testbed.UniqueName("b"), 20_000
		f.failAt(t, "segment-0002")
		f.deleteStream(t, "events")

		m := f.backUp(t)
		wantShortStream(t, m, "events", reason.Deleted, entryOf(t, m, "events").Segments[0].RecordCount)
	})
}

func TestStreamThatAListingLacksIsStillFollowed(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	s := streamtest.New(t, f.VHost, "events", nil)
	f.Fill(t, s.Name, 10)
	f.leaveRunning(t, 10)
	f.Fill(t, s.Name, 5)
	f.listNoQueues(t)
	f.outageTimeout = time.Second // The listing never recovers.

	stop := f.follow(t)
	f.awaitRunning(t, 15)
	f.wantEntries(t, stop(), s.Name, s.Read(t))
}

func TestResumeWhereRetentionHasRemovedExactlyWhatWasRead(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	s := streamtest.New(t, f.VHost, "events", map[string]any{"x-stream-max-segment-size-bytes": 10_000})
	s.Append(t, streamtest.Numbered(t, 0, 1, 20_000)...)
	f.leaveRunning(t, 1)
	s.Append(t, streamtest.Numbered(t, 1, 1, 0)...)
	f.Policy(t, "trim", ".*", map[string]any{"max-length-bytes": 5000})
	testbed.Eventually(t, func() error {
		if s.Status(t).First == 0 {
			return errors.New("retention has not run")
		}
		return nil
	})

	stop := f.follow(t)
	f.awaitRunning(t, 2)
	wantShortStream(t, stop(), s.Name, reason.IdentityUnknown, 2)
}

func TestRunningManifestWithProseReasonsResumes(t *testing.T) {
	t.Parallel()
	f := continuousFixture(t)
	prose := map[string]string{
		"deleted":     "it was deleted during the backup, which lacks whatever was written after the last message that it has",
		"replaced":    "it was deleted and created again during the backup, which holds messages of the old stream only",
		"undelivered": undeliveredProse,
	}
	for name := range prose {
		f.Fill(t, streamtest.New(t, f.VHost, name, nil).Name, 10)
	}
	running := f.leaveRunning(t, 30)
	for i := range running.Queues {
		entry := &running.Queues[i]
		entry.Conclude(manifest.Truncated, reason.Reason{Text: prose[entry.Name]})
		f.Fill(t, entry.Name, 5)
	}
	data, err := json.Marshal(running)
	must(t, err)
	must(t, storage.PutBytes(t.Context(), f.store, running.BackupID+"/manifest.json", data))

	f.pace.LookEvery = time.Hour
	stop := f.follow(t)
	f.awaitRunning(t, 35)
	m := stop()
	wantShortStream(t, m, "deleted", reason.Deleted, 10)
	wantShortStream(t, m, "replaced", reason.Replaced, 10)
	wantShortStream(t, m, "undelivered", reason.Undelivered, 15)
}

const undeliveredProse = "some of its offsets were not delivered over AMQP 0-9-1"

func TestCheckpointWithAProseReasonResumes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	s := streamtest.New(t, f.VHost, "events", nil)
	f.Fill(t, s.Name, 1)
	s.AppendBatch(t, official.Compression{}.Gzip(), streamtest.Numbered(t, 0, 10, 0)...)
	f.Publish(t, "", s.Name, 99, testbed.Numbered(0, 1000))
	path := filepath.Join(t.TempDir(), "backup.db")
	f.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite, DBPath: path}
	f.job.BackupID, f.job.Backup.SegmentMaxBytes, f.job.Backup.StreamEnabled = testbed.UniqueName("b"), 20_000, new(false)
	f.failAt(t, "segment-0002")

	db, err := sql.Open("sqlite", path)
	must(t, err)
	// Earlier releases stored no code, and worded the reason in another way.
	changed, err := db.ExecContext(t.Context(), `UPDATE entries
		SET value = replace(replace(value, '"reason_code":"undelivered",', ''), '"reason":"', '"reason":"' || ?)
		WHERE instr(value, 'reason_code')`, undeliveredProse)
	must(t, errors.Join(err, db.Close()))
	if n, err := changed.RowsAffected(); n != 1 {
		t.Fatalf("%d entries had a code: %v", n, err)
	}
	wantShortStream(t, f.backUp(t), s.Name, reason.Undelivered, 100)
}

func TestStreamWhoseNameAQueueHasTakenIsDeleted(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, f *fixture, _ bool) {
		f.Publish(t, "", streamtest.New(t, f.VHost, "events", nil).Name, 100, testbed.Numbered(0, 1000))
		f.job.Source.Queues.Types = []config.QueueType{config.Stream}
		f.job.BackupID, f.job.Backup.SegmentMaxBytes = testbed.UniqueName("b"), 20_000
		f.failAt(t, "segment-0002")
		f.deleteStream(t, "events")
		f.Declare(t, "events", testbed.Classic, nil)
		f.Fill(t, "events", 3)

		m := f.backUp(t)
		wantShortStream(t, m, "events", reason.Deleted, entryOf(t, m, "events").Segments[0].RecordCount)
		f.DrainInOrder(t, "events", 3)
	})
}
