package restore_test

import (
	"encoding/json"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestShortfallFailsTheRestore(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 4000})
	s.after(500, func() { s.purge() })
	q := s.fail(`queue "q"`, "where 4,000 should be", "--restart").Queues[0]
	if q.Confirmed != 4000 || q.Found == nil || *q.Found >= 4000 || q.Verified != "" {
		t.Errorf("the queue's report is %+v", q)
	}
}

func TestConsumersAndTTLsExplainAShortfall(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "consumed", testbed.Classic, nil)
	deliveries, err := s.target.Channel(t).Consume("consumed", "", true, false, false, false, nil)
	must(t, err)
	s.save(stored{name: "consumed", count: 5}, stored{name: "expiring", count: 5, edit: withText(content.Expiration, "0")})
	wantWords(t, textOf(t, s.run()), "as consumers have been attached", "as its messages have a TTL", "not verified by count")
	for i := range 5 {
		want(t, "consumed message", testbed.Number((<-deliveries).Body), i)
	}
}

func TestContentVerificationLeavesTheQueuesWhole(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := sceneOn(t, b.VHost(t))
		s.job.Restore.Verify = config.VerifyContent
		ranked := func(i int, _ *message.Message, properties *content.Properties) {
			properties.SetOctet(content.Priority, byte(i%3))
		}
		s.save(
			stored{name: "classic", count: 300},
			stored{name: "fragile", queueType: config.Quorum, count: 3, arguments: map[string]json.RawMessage{"x-delivery-limit": []byte("0")}},
			stored{name: "priority", count: 30, edit: ranked, arguments: map[string]json.RawMessage{"x-max-priority": []byte("3")}},
			stored{name: "quorum", queueType: config.Quorum, count: 300},
		)
		verified := map[string]config.Verification{}
		for _, q := range s.run().Queues {
			verified[q.Target.Name] = q.Verified
		}
		wantSame(t, "verified by", verified, map[string]config.Verification{
			"classic": config.VerifyContent, "fragile": config.VerifyCount, "priority": config.VerifyContent, "quorum": config.VerifyContent,
		})
		s.target.WaitDepth(t, "priority", 30)
		s.target.DrainInOrder(t, "classic", 300)
		s.target.DrainInOrder(t, "quorum", 300)
		s.target.DrainInOrder(t, "fragile", 3)
	})
}

func TestContentVerificationFindsASwappedMessage(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.Verify = config.VerifyContent
	s.save(stored{name: "q", count: 4000})
	s.interrupt()
	_, _, err := s.target.Channel(t).Get("q", true)
	must(t, err)
	s.target.Publish(t, "", "q", 1, func(int) amqp.Publishing { return amqp.Publishing{Body: []byte("forged")} })
	s.fail(`queue "q"`, "message 1 of 4000")
}

func TestReportIsFitForAnAudit(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 3, edit: func(_ int, record *message.Message, _ *content.Properties) { record.Body = []byte("confidential") }})
	report := s.run()
	if q := report.Queues[0]; q.Expected != 3 || q.Confirmed != 3 || *q.Found != 3 || q.Verified != config.VerifyCount {
		t.Errorf("the queue's report is %+v", q)
	}
	encoded, err := json.Marshal(report)
	must(t, err)
	for _, form := range []string{string(encoded), textOf(t, report)} {
		wantWords(t, form, "sha256:", "rabbit@source", s.target.Broker.Version, testbed.Addr(s.target.Broker.AMQPPort), report.StartedAt.Format("2006-01-02T15"))
		if strings.Contains(form, "confidential") || strings.Contains(form, testbed.Password) {
			t.Errorf("a body or a password is in:\n%s", form)
		}
	}

	s.job.BackupID = "missing"
	failed := s.fail("missing")
	want(t, "status", failed.Status, restorereport.Failed)
	wantWords(t, textOf(t, failed), "Restore report: failed", failed.Error)
}

// RabbitMQ 3 takes a delivery limit of -1 literally, whatever a policy adds.
func TestContentVerificationSkipsAQueueThatOneReadWouldEmpty(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, testbed.Legacy(t).VHost(t))
	s.job.Restore.Verify = config.VerifyContent
	s.target.Policy(t, "retries", "^q$", map[string]any{"delivery-limit": 10})
	s.target.Declare(t, "q", testbed.Quorum, map[string]any{"x-delivery-limit": -1})
	s.save(stored{name: "q", queueType: config.Quorum, count: 10})
	wantWords(t, strings.Join(s.run().Queues[0].Notes, "\n"), "not read back", "delivery limit")
	s.target.DrainInOrder(t, "q", 10)

	// Without management access, the backup's word that the queue is classic is not trusted.
	s = sceneOn(t, s.target)
	s.job.Restore.Verify = config.VerifyContent
	s.withoutManagement()
	s.save(stored{name: "q", count: 5})
	wantWords(t, strings.Join(s.run().Queues[0].Notes, "\n"), "not read back", "management access")
	s.target.DrainInOrder(t, "q", 5)
}

// Releases before 4.3 ignore these arguments.
func TestAReadEndsWhenOlderMessagesTakeMoreMemoryThanExpected(t *testing.T) {
	t.Parallel()
	const older, count = 50, 5
	s := newScene(t)
	// This user cannot see the broker's memory.
	user := s.target.User(t, testbed.FullAccess, "management")
	s.connectAs(user)
	s.job.Target.ManagementUsername, s.job.Target.ManagementPassword = user.Name, config.Secret(user.Password)
	s.job.Restore.OnNonemptyQueue, s.job.Restore.Verify, s.job.Backup.MaxHeldBytes = config.NonemptyAppend, config.VerifyContent, 400<<10
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.target.Publish(t, "", "q", older, testbed.Numbered(0, 8<<10))
	s.save(stored{name: "q", count: count})
	wantWords(t, strings.Join(s.run().Queues[0].Notes, "\n"), "not read back", "too much of the broker's memory")
	wantSame(t, "messages", testbed.Numbers(s.target.Drain(t, "q", older+count)), append(upTo(older), upTo(count)...))
}

func TestContentVerificationDelaysNoMessage(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, testbed.Target(t).VHost(t))
	s.job.Restore.Verify = config.VerifyContent
	s.target.Declare(t, "q", testbed.Quorum, map[string]any{
		"x-delayed-retry-type": "all", "x-delayed-retry-min": 600_000, "x-delayed-retry-max": 600_000,
	})
	s.save(stored{name: "q", queueType: config.Quorum, count: 10})
	report := s.run().Queues[0]
	if s.target.Broker.AtLeast(4, 3) {
		wantWords(t, strings.Join(report.Notes, "\n"), "not read back", "delay")
	} else {
		want(t, "verification", report.Verified, config.VerifyContent)
	}
	s.target.DrainInOrder(t, "q", 10)
}
