package clitest

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func queueSample(name string, v *testbed.VHost, queue, queueType string) string {
	return fmt.Sprintf("rabbitmq_backup_%s{queue=%q,queue_type=%q,vhost=%q} ", name, queue, queueType, v.Name)
}

func awaitPage(t *testing.T, url, text string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body) // A short page fails the check below.
		return contains(string(page), text)
	})
}

func TestContinuousBackupServesMetricsAndEndsCleanly(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 3)
	fill(t, source, testbed.Stream, 10, "events")
	port := testbed.FreePort(t)
	s.export("PORT", port)
	s.write("backup.yaml", backupYAML+`backup: {stop_at_current_depth: false, segment_max_interval_ms: 100}
metrics:
  port: ${PORT}
  bind_address: 127.0.0.1
  path: /prom
`)
	p, site := s.start("backup -c backup.yaml"), "http://"+testbed.Addr(port)
	awaitPage(t, site+"/prom", queueSample("messages_read_total", source, "events", "stream")+"10\n")
	awaitPage(t, site+"/prom", queueSample("segments_written_total", source, "events", "stream"))
	source.Publish(t, "", "events", 5, testbed.Numbered(10, 0))
	awaitPage(t, site+"/prom", queueSample("messages_read_total", source, "events", "stream")+"15\n")
	awaitPage(t, site+"/prom", queueSample("stream_lag_messages", source, "events", "stream"))
	awaitPage(t, site+"/prom", queueSample("hold_seconds", source, "orders", "classic"))
	awaitPage(t, site+"/health", `{"status":"ok"}`)
	awaitPage(t, site+"/healthz", `{"status":"ok"}`)
	awaitPage(t, site+"/", `<a href="/prom">`)
	awaitPage(t, site+"/metrics", "404")
	s.run("backup -c backup.yaml -b second", 2, "line 14: metrics.port:", "address already in use")

	p.signal(syscall.SIGTERM)
	p.wait(0, "complete: 18 messages")
	s.run("validate -p backups -b latest --deep", 0, "Counted 18 messages")
}

func TestTextfileKeepsTheLastSuccessThroughAFailure(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 10)
	s.write("backup.yaml", backupYAML+"metrics: {textfile: backup.prom}\n")
	wantNoText(t, s.run("backup -c backup.yaml", 0).stderr.String(), "serving metrics")
	const job = `{config="backup.yaml",mode="backup"} `
	first := s.read("backup.prom")
	wantText(t, first, "errors_total"+job+"0\n", "last_run_exit_code"+job+"0\n",
		queueSample("messages_read_total", source, "orders", "classic")+"10\n",
		queueSample("bytes_read_total", source, "orders", "classic")+"10\n",
		queueSample("segments_written_total", source, "orders", "classic")+"1\n")
	success := regexp.MustCompile(`last_success_timestamp_seconds\{.*\} \d\.\d+e\+09\n`).FindString(first)
	if success == "" {
		t.Fatalf("no time of success in:\n%s", first)
	}

	// An earlier time shows that it is carried over, not stamped afresh.
	earlier := "last_success_timestamp_seconds" + job + "1.7e+09\n"
	s.write("backup.prom", strings.Replace(first, success, earlier, 1))
	s.run("backup -c backup.yaml -b second --dry-run", 0)
	s.run("backup -c backup.yaml", 1)
	wantText(t, s.read("backup.prom"), earlier, "errors_total"+job+"1\n", "last_run_exit_code"+job+"1\n")

	target := s.newTarget()
	s.restore(restoreYAML+"metrics: {enabled: false, textfile: restore.prom}\n", "")
	wantText(t, s.read("restore.prom"), `last_success_timestamp_seconds{config="job.yaml",mode="restore"}`,
		queueSample("messages_published_total", target, "orders", "classic")+"10\n",
		queueSample("messages_confirmed_total", target, "orders", "classic")+"10\n",
		queueSample("messages_failed_total", target, "orders", "classic")+"0\n")
}

func TestARefusedMessageIsCounted(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 10)
	s.run("backup -c backup.yaml", 0)
	target := s.newTarget()
	target.Declare(t, "orders", testbed.Classic, amqp.Table{"x-max-length": 4, "x-overflow": "reject-publish"})

	// Without management access the plan cannot see the limit.
	s.run("restore -c "+s.file("backup_id: first\n"+diskYAML+`target:
  amqp_url: amqp://${TARGET_USER}:${TARGET_PASSWORD}@${TARGET_ADDRESS}/${TARGET_VHOST}
restore:
  restore_definitions: false
  vhost_mapping: {"${SOURCE_VHOST}": "${TARGET_VHOST}"}
metrics: {textfile: restore.prom}
`), 1, "length limit")
	const job = `{config="job.yaml",mode="restore"} `
	left := s.read("restore.prom")
	wantText(t, left, queueSample("messages_failed_total", target, "orders", "classic")+"1\n", "last_run_exit_code"+job+"1\n")
	wantText(t, left, "last_success_timestamp_seconds"+job+"0\n")
	wantNoText(t, left, "errors_total"+job+"0\n")
}

// The guide's alert is on the age of this sample, so it must be there.
func TestAJobThatNeverSucceededHasALastSuccessOfZero(t *testing.T) {
	t.Parallel()
	const never = `last_success_timestamp_seconds{config="job.yaml",mode="backup"} 0` + "\n"
	s, source := withOrders(t, 1)
	fill(t, source, testbed.Stream, 1, "events")
	p := s.start("backup -c " + s.file(backupYAML+"backup: {stop_at_current_depth: false}\nmetrics: {textfile: backup.prom}\n"))
	p.awaitLog("backing up")
	p.kill()
	wantText(t, s.read("backup.prom"), never)

	s.export("SOURCE_PASSWORD", "wrong")
	s.run("backup -c job.yaml -b second", 1, "password") // The killed job's id stays claimed for a while.
	wantText(t, s.read("backup.prom"), never, "last_run_exit_code")
}
