package clitest

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const withTextfile = "metrics: {textfile: backup.prom}\n"

func TestMessagesThatConsumersHoldAreReportedEverywhere(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 50)
	source.Hold(t, "orders", 40)
	s.write("backup.yaml", backupYAML+withTextfile)

	s.run("backup -c backup.yaml --dry-run -f json", 0, `"unacknowledged": 40`)
	s.run("backup -c backup.yaml", 0, "complete: 10 messages", "40 held by consumers")
	wantText(t, s.read("backup.prom"), `rabbitmq_backup_unseen_messages{cause="with_consumers",queue="orders",queue_type="classic",vhost="`+source.Name+`"} 40`)
	s.run("describe -p backups -b first", 0, "40 held by consumers")
	s.run("list -p backups -f json", 0, `"unseen_messages": 40`)
	s.run("export -p backups -b first", 0, "40 held by consumers")

	s.newTarget()
	s.run("restore -c restore.yaml --dry-run", 0, "unseen by the backup: 40")
	s.run("restore -c restore.yaml -f json", 0, `"unseen_messages": 40`)
}

func TestAQueueThatWasNotReadHasACodeAndAnUnknownUnseenCount(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	source.Declare(t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1, "x-single-active-consumer": true})
	source.Fill(t, "fragile", 5)
	source.Hold(t, "fragile", 1)
	s.write("backup.yaml", backupYAML+withTextfile)

	s.run("backup -c backup.yaml -f json", 3, `"reason_code": "single_active_consumer"`, `"unseen_messages": null`)
	wantText(t, s.read("backup.prom"), `shortfalls{config="backup.yaml",mode="backup",reason="single_active_consumer"} 1`,
		`errors_total{config="backup.yaml",mode="backup"} 1`, queueSample("unseen_messages_unknown", source, "fragile", "quorum")+"1\n")
}

func TestABackupThatLacksDefinitionsIsPartialEverywhere(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	must(t, source.Channel(t).QueueBind("orders", "", "amq.headers", false, amqp.Table{"nested": amqp.Table{"k": nil}}))
	s.write("backup.yaml", backupYAML+withTextfile)

	s.run("backup -c backup.yaml", 3, "amq.headers")
	wantText(t, s.read("backup.prom"), `reason="binding_uncertain"} 1`)
	s.run("list -p backups", 0, "partial", "amq.headers")

	target := s.newTarget()
	s.run("restore -c restore.yaml", 1, "amq.headers", "allow_partial")
	s.restore(restoreYAML+"  restore_definitions: false\n  create_missing_queues: true\n", "")
	target.DrainInOrder(t, "orders", 5)
}

func TestAnEffectOnTheSourceIsReportedEverywhere(t *testing.T) {
	t.Parallel()
	const limit = 4
	s, source := newShell(t), testbed.Legacy(t).VHost(t)
	s.use("SOURCE", source)
	source.Declare(t, "worn", testbed.Quorum, amqp.Table{"x-delivery-limit": limit})
	source.Fill(t, "worn", 1)
	for range limit {
		must(t, source.Hold(t, "worn", 1)[0].Acknowledger.(*amqp.Channel).Close())
	}
	source.WaitDepth(t, "worn", 1)

	s.run("backup -c "+s.file(backupYAML+withTextfile), 0, "Effects on the source")
	wantText(t, s.read("backup.prom"), `source_effects{effect="republished",queue="worn"`)
	s.run("describe -p backups -b first", 0, "Effects on the source")
	source.DrainInOrder(t, "worn", 1)
}
