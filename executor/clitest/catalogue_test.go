package clitest

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestListDescribeAndPrune(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1200)
	s.write("nightly.yaml", strings.Replace(backupYAML, "first", "n-{timestamp}", 1)+"labels: {schedule: nightly}\n")
	stamped := decode[manifest](t, s.run("backup -c nightly.yaml -f json", 0).stdout.String())
	if _, err := time.Parse("n-20060102T150405Z", stamped.ID); err != nil {
		t.Errorf("the id has no timestamp: %v", err)
	}
	s.run("backup -c nightly.yaml -b newer", 0)
	s.run("backup -c backup.yaml", 0)
	s.run("backup -c backup.yaml -b second", 0)

	table := s.run("list -p file://"+s.path("backups"), 0).stdout.String()
	if !regexp.MustCompile(`\nnewer +complete +\d{4}-\d\d-\d\d [\d:]{8} UTC +1 +1,200 +0 +[\d.]+ KiB .* schedule=nightly\n`).MatchString(table) {
		t.Errorf("list printed:\n%s", table)
	}
	wantEqual(t, "labelled", s.listedIDs("-p backups --label schedule=nightly"), []string{"newer", stamped.ID})
	s.run("describe -p backups -b latest --label schedule=nightly", 0, "newer", "orders", "1,200", "amqp-0-9-1")
	s.run("validate -p backups -b "+stamped.ID+" --checksum "+stamped.Checksum, 0, "is valid")
	s.run("validate -c "+s.file(diskYAML+"manifest_checksum: ${UNSET}\n")+" -b "+stamped.ID+" --checksum "+stamped.Checksum, 0, "is valid")
	s.run("validate -p backups -b newer --checksum "+stamped.Checksum, 1, "checksum").wantOneError()

	s.run("prune -p backups --keep-last 2", 0, "Nothing to delete")
	for _, rule := range []string{"daily", "weekly", "monthly"} {
		s.run("prune -p backups --keep-"+rule+" 1", 0, "Would delete 2 backups")
	}
	s.run("prune -p backups --keep-last 1 --label schedule=nightly", 0, "Would delete 1 backup,")
	s.run("prune -c nightly.yaml --keep-last 1 --apply", 0, "Deleted 1 backup,")
	wantEqual(t, "after the prune", s.listedIDs("-p backups"), []string{"second", "first", "newer"})
}

func TestExportFilters(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 2)
	source.Declare(t, "audit", testbed.Classic, nil)
	bodies := []string{"première", "\xff\x00", "third"}
	source.Publish(t, "", "audit", len(bodies), func(i int) amqp.Publishing {
		return amqp.Publishing{
			Body: []byte(bodies[i]), MessageId: "m" + strings.Repeat("+", i), Timestamp: time.Date(2026, 3, 1+i, 0, 0, 0, 0, time.UTC),
			Headers: amqp.Table{"customer": int32(i % 2)},
		}
	})
	s.backUp(backupYAML, "")

	for flags, want := range map[string][]string{
		"":                                      {"première", "base64:/wA=", "third", "0", "1"},
		"--queue ord*":                          {"0", "1"},
		"--message-id m+":                       {"base64:/wA="},
		"--header customer=0":                   {"première", "third"},
		"--routing-key ord* --routing-key none": {"0", "1"},
		"--until 1":                             nil,
		"--time-field timestamp --since 2026-03-03T00:00:00Z": {"third"},
		"--queue audit --vhost " + source.Name + " --since 1": {"première", "base64:/wA=", "third"},
	} {
		var got []string
		for line := range strings.Lines(s.run("export -p backups -b first "+flags, 0).stdout.String()) {
			message := decode[map[string]any](t, line)
			if body, isText := message["body"].(string); isText {
				got = append(got, body)
			} else {
				got = append(got, fmt.Sprint("base64:", message["body_base64"]))
			}
		}
		wantEqual(t, "export "+flags, got, want)
	}
	s.run("export -p backups -b first --queue adit", 2, `--queue: found no queue "adit"; did you mean "audit"?`)
	s.run("export -p backups -b first --header Customer=0", 0, "matches 0 of 5 messages", `Did you mean "customer"?`)
	s.run("export -p backups -b first --header customer=", 2, "write NAME=GLOB")
	s.run("export -p backups -b first -o all.jsonl", 0, "exported 5 messages")
	wantEqual(t, "lines", strings.Count(s.read("all.jsonl"), "\n"), 5)
	wantPrivate(t, s.path("all.jsonl"))
}

func TestNamesCannotSendControlSequences(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 1)
	const name = "clear\x1b[2J\u009b\a\u202e"
	fill(t, source, testbed.Classic, 1, name)
	target := s.newTarget()
	for _, line := range []string{
		"backup -v -c backup.yaml --dry-run", "backup -v -c backup.yaml", "describe -c backup.yaml", "describe -c backup.yaml -f json",
		"restore -v -c restore.yaml --dry-run", "restore -v -c restore.yaml --log-format json",
	} {
		p := s.run(line, 0)
		wantNoText(t, p.stdout.String()+p.stderr.String(), "\x1b", "\u009b", "\a", "\u202e")
	}
	described := decode[manifest](t, s.run("describe -c backup.yaml -f json", 0).stdout.String())
	wantEqual(t, "names", described.queueNames(), []string{name, "orders"})
	target.DrainInOrder(t, name, 1)
}

func TestOriginalToolsBackupIsDescribedButNotRestored(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 0)
	s.newTarget()
	s.export("SOURCE_VHOST", "/")
	s.write("backups/first/queues/%2f/ledger/segment-0001.zst", "RBAK")
	s.write("backups/first/manifest.json", `{
		"backup_id": "first", "created_at": 1767225600000, "completed_at": 1767225660000, "source_cluster": "old",
		"rabbitmq_version": "4.0.5", "backup_tool_version": "0.1.0", "total_messages": 7, "total_bytes": 4, "total_segments": 1,
		"queues": [{"name": "ledger", "vhost": "/", "queue_type": "quorum", "message_count": 7, "segments": [{
			"key": "queues/%2f/ledger/segment-0001.zst", "sequence": 1, "record_count": 7, "size_bytes": 4, "checksum": "sha256:00"}]}]}`)
	s.run("list -p backups", 0, "2026-01-01 00:00:00 UTC", "old")
	s.run("describe -p backups -b first", 0, "ledger", "the original rabbitmq-backup")
	s.run("restore -c restore.yaml", 1, "original")
}

func TestOutputThroughALinkIsWholeAndPrivate(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 2)
	s.backUp(backupYAML, "")
	s.write("exports/kept.jsonl", "earlier")
	must(t, os.Chmod(s.path("exports/kept.jsonl"), 0o644))
	must(t, os.Symlink("exports/kept.jsonl", s.path("current")))

	s.run("export -p backups -b absent -o current", 1, `"absent"`)
	wantEqual(t, "after a failure", s.read("current"), "earlier")
	s.run("export -p backups -b first -o current", 0)
	wantEqual(t, "lines", strings.Count(s.read("exports/kept.jsonl"), "\n"), 2)
	wantPrivate(t, s.path("exports/kept.jsonl"))
	s.run("export -p backups -b first -o /dev/stdout", 0, `"body":"1"`)
}

func TestAPruneDuringARestoreSkipsItsBackupAndSaysWhy(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 200)
	s.run("backup -c backup.yaml", 0)
	s.run("backup -c backup.yaml -b second", 0)
	target := s.newTarget()
	p := s.start("restore -c " + s.file(restoreYAML+"  rate_limit_messages_per_sec: 1\n"))
	s.awaitFiles("backups/.in-use/first/restore-*")
	s.run("prune -p backups --keep-last 1 --apply", 0, "Kept although no rule keeps them", "first: a restore is using it", "Nothing to delete")
	p.signal(os.Interrupt)
	p.wait(130)

	s.run("restore -c restore.yaml", 0)
	target.DrainInOrder(t, "orders", 200)
	s.run("prune -p backups --keep-last 1 --apply", 0, "Deleted 1 backup")
	wantEqual(t, "marks", len(s.glob("backups/.in-use")), 0)
}
