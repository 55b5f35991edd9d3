package clitest

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// These tests use the keys, values and command lines that the original
// rabbitmq-backup documents for each of its uses, with the test bed's addresses.

// plainSource and plainTarget have only the keys that the original tool requires.
var (
	plainSource, _, _ = strings.Cut(sourceYAML, "  stream_port")
	plainTarget, _, _ = strings.Cut(targetYAML, "  stream_port")
)

func withBucket(t *testing.T) (*shell, *testbed.VHost, string) {
	t.Helper()
	s, source, bucket := newShell(t), testbed.Source(t).VHost(t), s3bed.Bucket(t)
	s.use("SOURCE", source)
	s.useBucket(bucket)
	s.export("AWS_ENDPOINT_URL", testbed.MinIO(t).URL())
	return s, source, bucket
}

const productionStorage = "storage:\n  backend: s3\n  bucket: ${BUCKET}\n  region: us-east-1\n  prefix: prod/\n"

func TestOriginalFullBackupAndPointInTimeRestore(t *testing.T) {
	t.Parallel()
	s, source, bucket := withBucket(t)
	fill(t, source, testbed.Classic, 5, "orders-live", "orders-dead-letter", "orders-retry-1", "mail")
	fill(t, source, testbed.Quorum, 5, "payments-live")
	fill(t, source, testbed.Stream, 5, "events-live")
	fill(t, source, testbed.Classic, 0, "orders-idle")
	s.useTLS("SOURCE", source)
	s.export("PORT", testbed.FreePort(t))
	taken := s.backUp("mode: backup\nbackup_id: daily\n"+sourceYAML+`    include: ["orders-*", "payments-*", "events-*"]
    exclude: ["*-dead-letter", "*-retry-*"]
    types: [classic, quorum, stream]
    min_messages: 1
`+serverTLS+productionStorage+`backup:
  compression: zstd
  compression_level: 3
  prefetch_count: 200
  requeue_strategy: cancel
  max_concurrent_queues: 8
  segment_max_bytes: 268435456 # a comment
  segment_max_interval_ms: 120000
  checkpoint_interval_secs: 5
  sync_interval_secs: 30
  include_definitions: true
  stop_at_current_depth: true
  stream_enabled: true
offset_storage: {backend: sqlite, db_path: state/offsets.db, s3_key: state/offsets.db, sync_interval_secs: 30}
metrics:
  enabled: true
  port: ${PORT}
  bind_address: "127.0.0.1"
  path: /metrics
`, "")
	wantEqual(t, "queues", taken.queueNames(), []string{"events-live", "orders-live", "payments-live"})
	wantEqual(t, "checkpoint", s.glob("state/offsets.db"), []string{"state/offsets.db"})
	wantEqual(t, "backups", s.listedIDs("--path s3://"+bucket+"/prod"), []string{"daily"})
	s.run("validate --path s3://"+bucket+"/prod --backup-id daily --deep", 0, "is valid")

	target := s.newTarget()
	restore := func(start, end int64, dryRun, definitionsDryRun bool) string {
		return "restore --config " + s.file("mode: restore\nbackup_id: daily\n"+plainTarget+productionStorage+fmt.Sprintf(`restore:
  time_window_start: %d
  time_window_end: %d
  queue_mapping: {orders-live: orders-copy, payments-live: payments-copy}
  vhost_mapping: {"${SOURCE_VHOST}": "${TARGET_VHOST}"}
  publish_mode: exchange
  publisher_confirms: true
  max_concurrent_queues: 4
  produce_batch_size: 50
  rate_limit_messages_per_sec: 1000
  restore_definitions: true
  definitions_selection: {vhosts: ["${SOURCE_VHOST}"], queues: [orders-live], exchanges: []}
  create_missing_queues: false
  checkpoint_state: ./restore-checkpoint.db
  checkpoint_interval_secs: 60
  dry_run: %t
  definitions_dry_run: %t
`, start, end, dryRun, definitionsDryRun))
	}
	s.run(restore(1712739600000, 1712754000000, false, false), 1, "window", "nothing was written")
	s.run(restore(taken.CreatedAt, taken.CompletedAt, true, false), 0, "orders-copy")
	s.run(restore(taken.CreatedAt, taken.CompletedAt, false, true), 0, "orders-copy")
	wantEqual(t, "queues after the dry runs", s.queuesIn(target), nil)

	s.run(restore(taken.CreatedAt, taken.CompletedAt, false, false), 0)
	s.run(restore(taken.CreatedAt, taken.CompletedAt, false, false), 0, "finished")
	wantEqual(t, "queues", s.queuesIn(target), []string{"orders-copy"})
	target.DrainInOrder(t, "orders-copy", 5)
	wantText(t, strings.Join(keysIn(t, bucket), "\n"), "prod/daily/definitions/rollback-before-import-")
	wantEqual(t, "checkpoint", s.glob("restore-checkpoint.db"), []string{"restore-checkpoint.db"})
}

func TestOriginalComplianceBackupAndAuditRestore(t *testing.T) {
	t.Parallel()
	s, source, bucket := withBucket(t)
	fill(t, source, testbed.Quorum, 5, "transactions-eu")
	const storage, prefix = "storage:\n  backend: s3\n  bucket: ${BUCKET}\n  region: us-east-1\n", "  prefix: rabbitmq/2027/q1/\n"
	taken := s.backUp("mode: backup\nbackup_id: q1\n"+plainSource+`  queues:
    vhosts: ["${SOURCE_VHOST}"]
    include: ["transactions-*", "audit-*", "orders-*"]
`+storage+prefix+"backup: {compression: zstd, compression_level: 6, include_definitions: true, stop_at_current_depth: true}\n", "")

	// The documented commands leave out the prefix that the backup was given.
	root, folder := " --path s3://"+bucket, " --path s3://"+bucket+"/rabbitmq/2027/q1"
	s.run("list"+root, 0, "prefix")
	s.run("list"+folder, 0, "q1", "complete")
	for _, command := range []string{"validate", "validate --deep", "describe --format json"} {
		s.run(command+root+" --backup-id q1", 1, "prefix").wantOneError()
		s.run(command+folder+" --backup-id q1", 0, taken.Checksum)
	}

	// The audit restore has no management URL. Each refusal names its remedy.
	target := s.newTarget()
	audit := func(storage string, start, end int64, more string) string {
		return "restore --config " + s.file(fmt.Sprintf(`mode: restore
backup_id: q1
target:
  amqp_url: "amqp://${TARGET_USER}:${TARGET_PASSWORD}@${TARGET_ADDRESS}/${TARGET_VHOST}"
%srestore:
  time_window_start: %d
  time_window_end:   %d
  queue_mapping: {transactions-eu: review}
  restore_definitions: false
  publish_mode: direct-to-queue
%s`, storage, start, end, more))
	}
	const mapping = `  vhost_mapping: {"${SOURCE_VHOST}": "${TARGET_VHOST}"}`
	s.run(audit(storage, 1735603200000, 1735689600000, ""), 1, "prefix")
	s.run(audit(storage+prefix, 1735603200000, 1735689600000, ""), 1, "window", "vhost_mapping")
	s.run(audit(storage+prefix, taken.CreatedAt, taken.CompletedAt, mapping), 1, "create_missing_queues")
	target.Declare(t, "review", testbed.Classic, nil)
	s.run(audit(storage+prefix, taken.CreatedAt, taken.CompletedAt, mapping), 0)
	target.DrainInOrder(t, "review", 5)
}

func TestOriginalStreamBackupAndRestore(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 3)
	fill(t, source, testbed.Stream, 15, "events-orders")
	fill(t, source, testbed.Classic, 1, "events-queue")
	const options = `backup:
  compression: zstd
  compression_level: 3
  max_concurrent_queues: 4
  segment_max_bytes: 536870912
  include_definitions: true
  stop_at_current_depth: true
  stream_enabled: true
  requeue_strategy: cancel
`
	s.write("streams.yaml", backupYAML+"    include: [events-*]\n    types: [stream]\n"+options+`offset_storage:
  backend: sqlite
  db_path: ./stream-offsets.db
  s3_key: first/state/offsets.db
  sync_interval_secs: 30
`)
	s.run("backup -v --config streams.yaml", 0, "complete: 15 messages from 1 queue", "DEBUG segment stored")
	s.run("backup --config streams.yaml", 0, "Already finished")
	mixed := s.backUp(backupYAML+"    include: ['*']\n    types: [classic, quorum, stream]\n"+options, "-b mixed")
	wantEqual(t, "messages of all types", mixed.TotalMessages, 19)

	const direct = "  publish_mode: direct-to-queue\n  publisher_confirms: true\n  create_missing_queues: true\n"
	target := s.newTarget()
	s.restore(restoreYAML+direct, "")
	wantEqual(t, "last of the stream", testbed.Numbers(target.ReadStream(t, "events-orders", 15))[14], 14)

	target = s.newTarget()
	s.restore(restoreYAML+direct+"  restore_definitions: false\n", "-b mixed")
	target.DrainInOrder(t, "orders", 3)
	wantEqual(t, "queues", s.queuesIn(target), []string{"events-orders", "events-queue", "orders"})
}
