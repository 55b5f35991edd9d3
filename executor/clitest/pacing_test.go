package clitest

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// These settings change when things happen. Each test keeps its job from
// finishing, so that what it waits for can come of nothing but the setting.

// awaitCheckpoint waits until an entry in a running job's SQLite file is like pattern.
func (s *shell) awaitCheckpoint(name, pattern string) {
	s.t.Helper()
	s.awaitFiles(name)
	db, err := sql.Open("sqlite", "file:"+s.path(name)+"?mode=ro")
	must(s.t, err)
	defer db.Close()
	testbed.Eventually(s.t, func() error {
		return db.QueryRowContext(s.t.Context(), `SELECT key FROM entries WHERE value GLOB ?`, pattern).Scan(new(string))
	})
}

// beforeAnyDefault fails the test if wait takes as long as the shortest of the
// default intervals, which would then explain what it waited for.
func beforeAnyDefault(t *testing.T, wait func()) {
	t.Helper()
	start := time.Now()
	wait()
	if took := time.Since(start); took > 28*time.Second {
		t.Errorf("it took %v, as if the interval had not been set", took)
	}
}

func TestBackupRecordsAndSyncsWithinItsIntervals(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * 3600
	for name, c := range map[string]struct{ inBackup, inOffsetStorage int }{
		"backup's interval":              {1, 0},
		"offset_storage's interval wins": {year, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, source := withOrders(t, 5)
			source.Declare(t, "stuck", testbed.Classic, nil)
			source.Publish(t, "", "stuck", 100, testbed.Numbered(0, 4096))
			link := proxy.New(t, source.Broker.AMQPPort)
			s.export("SOURCE_ADDRESS", link.Addr())
			link.StallAfter(proxy.ToClient, 200_000)

			job := s.file(backupYAML + fmt.Sprintf(`backup: {max_concurrent_queues: 1, checkpoint_interval_secs: %d, sync_interval_secs: %d}
offset_storage: {db_path: here.db, s3_key: state/offsets.db, sync_interval_secs: %d}
`, year, c.inBackup, c.inOffsetStorage))
			p := s.start("backup -c " + job)
			s.awaitCheckpoint("here.db", `*"name":"orders"*`)
			beforeAnyDefault(t, func() { s.awaitFiles("backups/state/offsets.db.*") })
			p.kill()

			link.Close()
			source.WaitDepth(t, "stuck", 100)
			source.Drain(t, "orders", 5)
			s.use("SOURCE", source)
			elsewhere := strings.Replace(s.read(job), "here.db", "elsewhere.db", 1)
			wantEqual(t, "messages", s.backUp(elsewhere, "").TotalMessages, 105)
		})
	}
}

func TestRestoreRecordsWithinItsIntervalInTheFileNamed(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1000)
	s.run("backup -c backup.yaml", 0)
	target := s.newTarget()
	// At this rate neither the queue's end nor the window of confirms is reached.
	p := s.start("restore -c " + s.file(restoreYAML+`  checkpoint_interval_secs: 1
  rate_limit_messages_per_sec: 1
offset_storage: {db_path: ./offsets.db}
`))
	s.awaitCheckpoint("offsets.db", `*"confirmed":*`)
	beforeAnyDefault(t, func() { s.awaitCheckpoint("offsets.db", `*"confirmed":[1-9]*`) })
	p.kill()

	s.run("restore --dry-run -f json -c job.yaml", 0, `"resumed": true`)
	if depth := target.Depth(t, "orders"); depth == 0 || depth == 1000 {
		t.Errorf("the target holds %d messages, want some of the 1000", depth)
	}
}

func TestSegmentIntervalStoresWhatAQuietStreamHolds(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	source.Declare(t, "events", testbed.Stream, nil)
	p := s.start("backup -c " + s.file(backupYAML+"backup: {stop_at_current_depth: false, segment_max_interval_ms: 20}\n"))
	s.awaitFiles("backups/first/manifest.json")
	for i := range 3 {
		source.Publish(t, "", "events", 1, testbed.Numbered(i, 0))
		beforeAnyDefault(t, func() { s.awaitFiles(fmt.Sprintf("backups/first/queues/*/events/segment-%04d.zst", i+1)) })
	}
	p.signal(os.Interrupt)
	p.wait(0, "complete: 3 messages")
}

func TestPrefetchCountBoundsWhatIsInFlightButNotWhatIsCaptured(t *testing.T) {
	t.Parallel()
	const messages, prefetch, size = 100, 7, 4096
	s, source := withOrders(t, 0)
	source.Publish(t, "", "orders", messages, testbed.Numbered(0, size))
	link := proxy.New(t, source.Broker.AMQPPort)
	s.export("SOURCE_ADDRESS", link.Addr())
	link.StallAfter(proxy.ToClient, 3*size)

	p := s.start("backup -c " + s.file(backupYAML+fmt.Sprintf("backup: {requeue_strategy: get, prefetch_count: %d}\n", prefetch)))
	testbed.Eventually(t, func() error {
		if ready := source.Depth(t, "orders"); !link.Stalled() || ready != messages-prefetch {
			return fmt.Errorf("%d of %d messages are ready, want all but the %d in flight", ready, messages, prefetch)
		}
		return nil
	})
	link.Heal()
	p.wait(0, "complete: 100 messages")
}

func TestPrefetchCountIsAStreamConsumersCredit(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 0)
	fill(t, source, testbed.Stream, 100, "events")
	p := s.start("backup -v -c " + s.file(backupYAML+
		"backup: {stop_at_current_depth: false, stream_enabled: false, prefetch_count: 7, segment_max_bytes: 1000}\n"))
	p.awaitLog("segment stored")
	testbed.Eventually(t, func() error {
		var consumers []struct {
			Prefetch int `json:"prefetch_count"`
		}
		source.Broker.API(t, http.MethodGet, testbed.Path("consumers", source.Name), nil, &consumers)
		return contains(fmt.Sprint(consumers), "{7}")
	})
	p.signal(os.Interrupt)
	p.wait(0, "complete")
}
