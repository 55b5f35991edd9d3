package clitest

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestOnlyAcceptedQueuesMayFallShort(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	for _, name := range []string{"dead.a", "other"} {
		source.Declare(t, name, testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
		source.Fill(t, name, 2)
	}
	accept := func(patterns string) {
		s.write("backup.yaml", backupYAML+withTextfile+"offset_storage: {backend: memory}\nbackup: {allow_partial_queues: ["+patterns+"]}\n")
	}
	const job = `{config="backup.yaml",mode="backup"} `
	neverSucceeded := "last_success_timestamp_seconds" + job + "0\n"

	accept(`"dead.*", typo`)
	s.run("backup -c backup.yaml --dry-run", 3, "with 1 queue unread", `allow_partial_queues: "typo" matches no selected queue`)
	s.run("backup -c backup.yaml", 3, "1 of 3 queues not fully backed up")
	wantText(t, s.read("backup.prom"), "errors_total"+job+"1\n", "last_run_exit_code"+job+"3\n", neverSucceeded)

	accept(`"dead.*", other`)
	s.run("status -p backups", 1, "does not have the whole of")
	s.run("backup -c backup.yaml --dry-run", 0, "Already finished")
	s.run("backup -c backup.yaml", 0, "nothing was read", "is partial")
	s.run("status -p backups --max-age 7d", 0, "and accepted")
	s.run("copy -p backups -b first --to offsite", 0)
	s.run("status -p offsite", 0, "and accepted")
	s.run("backup -c backup.yaml -b second --dry-run -f json", 0, `"accepted": true`)
	s.run("backup -c backup.yaml -b second", 0, "is partial", "(accepted)")
	wantText(t, s.read("backup.prom"), "errors_total"+job+"0\n", "last_run_exit_code"+job+"0\n", `reason="delivery_limit_too_low"} 2`)
	wantEqual(t, "the time of the last success is unset", strings.Contains(s.read("backup.prom"), neverSucceeded), false)
	wantText(t, s.read("backups/second/manifest.json"), `"accepted": true`)

	// The job's own patterns decide, and not those under which the backup was taken.
	accept("other")
	s.run("backup -c backup.yaml -b second", 3, "1 of 3 queues")
	s.run("status -p backups", 1, "does not have the whole of")

	s.run("prune -p backups --keep-within 1w2d", 0, "Nothing to delete")
	s.run("prune -p backups --keep-within 30m", 2, "--keep-within", "weeks, days or hours")
}
