package clitest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

func TestStatusAndAShortBackupNameTheLastGoodCopy(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	key, err := age.GenerateHybridIdentity()
	must(t, err)
	s.write("backup.yaml", backupYAML+"labels: {job: nightly}\nencryption: {recipients: ["+key.Recipient().String()+"]}\n")
	s.write("restore.yaml", restoreYAML+"encryption: {identity: "+key.String()+"}\n")
	s.run("status -c backup.yaml", 1, "no finished or running backup", "job=nightly")

	s.run("backup -c backup.yaml", 0)
	s.run("status -p backups", 0, "The backups are OK", "first (complete)", "all there")
	s.run("status -p backups --max-age 1ms", 1, "NOT OK", "the limit is 1ms")
	s.run("status -p backups --max-age 0", 2, "positive duration")
	s.run("status -p backups --label job=other -f json", 1, `"code": "no_backup"`)
	s.run("status -p backups --label job=other", 1, `Its backups have the labels "job=nightly"`)

	_, err = source.Channel(t).QueueDelete("orders", false, false, false)
	must(t, err)
	source.Declare(t, "orders", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
	source.Fill(t, "orders", 2)
	const good = `the last good copy is in backup "first", taken 20`
	s.run("backup -c backup.yaml -b second", 3, good, "with 5 messages")
	s.run("status -p backups", 1, "second (partial)", `queue "orders"`, good)
	s.run("backup -c backup.yaml -b third -f json", 3, `"last_good_copies"`, `"backup_id": "first"`)
	const leftBehind = "last good copies are only in the source"
	s.run("copy -p backups -b second --to offsite", 0, leftBehind, `"orders"`, good)
	s.run("copy -p backups -b second --to offsite -f json", 0, `"good_copies_left_behind"`, `"backup_id": "first"`)
	s.run("copy -p backups -b first --to offsite", 0)
	wantEqual(t, "a copy left behind", strings.Contains(s.run("copy -p backups -b second --to offsite", 0).stdout.String(), leftBehind), false)
	s.newTarget()
	s.run("restore -c restore.yaml -b second --dry-run", 1, good)

	must(t, os.Truncate(s.path(s.glob("backups/first/queues/*/*/*")[0]), 1))
	s.run("status -p backups", 1, "there is no good copy")
	must(t, os.RemoveAll(s.path("backups/second")))
	must(t, os.RemoveAll(s.path("backups/third")))
	s.run("status -p backups -f json", 1, `"code": "damaged"`, `"kind": "wrong_size"`)
}

func TestALoginThatCannotListTheBackupsStillTakesOne(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	source.Declare(t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
	source.Fill(t, "fragile", 2)
	minio := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testbed.Addr(testbed.MinIO(t).Port)})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("prefix") == "site/rabbit/" {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		minio.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.export("BUCKET", s3bed.Bucket(t))
	s.export("S3_PORT", server.Listener.Addr().(*net.TCPAddr).Port)
	s.write("backup.yaml", inStorage(backupYAML, s3YAML))

	s.run("backup -c backup.yaml", 3, "5 messages", "the last good copy is unknown", "access denied")
	s.run("status -c backup.yaml", 1, "access denied").wantOneError()
}

func TestStatusCountsARunningBackup(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 3)
	fill(t, source, testbed.Stream, 5, "events")
	source.Declare(t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
	source.Fill(t, "fragile", 2)
	p := s.start("backup -c " + s.file(backupYAML+"backup: {stop_at_current_depth: false, segment_max_interval_ms: 100}\n"))
	s.awaitFiles("backups/first/queues/*/events/*")
	s.run("status -p backups", 1, "first (running)", "1 problem", `queue "fragile"`)
	s.run("status -p backups --max-age 1ms", 1, "has stored nothing for")
	p.signal(syscall.SIGTERM)
	p.wait(3, "there is no good copy")
}
