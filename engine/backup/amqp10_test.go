package backup_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// wantOverAMQP10 checks that the backup has the queue whole, read over AMQP 1.0, with messages 0 to count-1.
func (f *fixture) wantOverAMQP10(t *testing.T, m *manifest.Manifest, queue string, count int) {
	t.Helper()
	if entry := entryOf(t, m, queue); entry.Status != manifest.Captured || entry.Protocol != manifest.OverAMQP10 {
		t.Fatalf("%q is %s over %q: %s\n%s", queue, entry.Status, entry.Protocol, entry.Reason, f.log.String())
	}
	var numbers []int
	f.eachRecord(t, m, queue, func(record *message.Message) {
		var decoded amqp10.Message
		must(t, decoded.UnmarshalBinary(record.Body))
		text, _ := decoded.Value.(string)
		numbers = append(numbers, testbed.Number(append(bytes.Join(decoded.Data, nil), text...)))
	})
	wantSequence(t, "the backup of "+queue, numbers, sequence(count))
}

// wantInSource checks that the queue has messages 0 to count-1, and how often the first was returned.
func (f *fixture) wantInSource(t *testing.T, queue string, count int, returns int64) {
	t.Helper()
	messages := amqp10test.Peek(t, f.VHost, queue, count)
	var numbers []int
	for _, m := range messages {
		numbers = append(numbers, testbed.Number(m.GetData()))
	}
	wantSequence(t, "the source", numbers, sequence(count))
	if got := amqp10test.Returns(messages[0]); got != returns {
		t.Errorf("the first message of %q was returned %d times, want %d", queue, got, returns)
	}
}

func TestAQueueWithAUUIDPropertyIsCompleteOnItsFirstBackup(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, onQueueTypes(func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		messages := amqp10test.Numbered(0, 700)
		messages[20].ApplicationProperties = map[string]any{"id": amqp10.UUID{1}}
		amqp10test.Send(t, f.VHost, "/queues/q", messages...)

		first := f.backUp(t)
		f.wantOverAMQP10(t, first, "q", 700)
		if first.Status != manifest.Complete || first.FormatVersion != 2 || len(first.Effects()) > 0 {
			t.Errorf("the backup is %s in format %d, with effects %q", first.Status, first.FormatVersion, first.Effects())
		}

		// The series remembers the protocol, and a quorum queue needs no more reads.
		if planned := f.plan(t).Queues[0]; planned.Protocol != manifest.OverAMQP10 {
			t.Errorf("the dry run has %+v", planned)
		}
		second := f.backUp(t)
		f.wantOverAMQP10(t, second, "q", 700)
		var returns int64
		if queueType == testbed.Quorum {
			if returns = 2; entryOf(t, second, "q").UnchangedSince != first.BackupID {
				t.Errorf("the queue was read again: %+v", entryOf(t, first, "q"))
			}
		}
		f.wantInSource(t, "q", 700, returns)
	}))
}

func TestReadsOverAMQP10LeaveHalfTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 6})
		amqp10test.Send(t, f.VHost, "/queues/q", amqp10test.Numbered(0, 20)...)
		f.backUpParked(t)

		// The copy of an unchanged queue is no use in the other protocol.
		f.job.Backup.AMQP10Queues = []string{"q*"}
		f.wantOverAMQP10(t, f.backUp(t), "q", 20)
		f.removeToken(t)

		complete, last := f.completeRuns(t, 7, nil)
		if returnsAreFree(b) {
			f.wantOverAMQP10(t, last, "q", 20)
			f.wantDeliveryCount(t, 20, 0)
			return
		}
		if wantShort(t, last, "q", reason.LimitHalfUsed); complete != 1 {
			t.Errorf("%d more backups were complete, want 1", complete)
		}
		f.wantInSource(t, "q", 20, 3)
	})
}

func TestAMessageOnItsLastDeliveryIsPublishedBackOverAMQP10(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Exchange(t, "events", "topic")
		f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 0})
		f.Declare(t, "twin", testbed.Classic, nil)
		f.Bind(t, "q", "events", "#")
		f.Bind(t, "twin", "events", "#")
		messages := append(amqp10test.Samples(), amqp10test.Numbered(0, 100)...)
		messages[0].Header.Priority = messages[1].Header.Priority // Or its copy would overtake the others.
		amqp10test.Send(t, f.VHost, "/exchanges/events/order.new", messages...)
		f.job.Source.Queues.Include = []string{"q"}
		f.job.Backup.ForceQueues, f.job.Backup.AMQP10Queues = []string{"q"}, []string{"q"}

		entry := entryOf(t, f.backUp(t), "q")

		if count := int64(len(messages)); entry.Status != manifest.Captured || entry.MessageCount != count || entry.RepublishedMessages < count {
			t.Fatalf("got %+v", entry)
		}
		amqp10test.WantSame(t, amqp10test.Take(t, f.VHost, "q", len(messages)), amqp10test.Take(t, f.VHost, "twin", len(messages)), "x-exchange")
	})
}

func TestQueuesThatShowAMQP10TrafficAreReadOverIt(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		for _, name := range []string{"direct q", "bound", "unmatched", "value", "decimal"} {
			f.Declare(t, name, testbed.Classic, nil)
		}
		_, err := f.Channel(t).QueueDeclare("auto-delete", true, true, false, false, nil)
		must(t, err)
		f.Bind(t, "bound", "amq.topic", "order.*")
		f.Bind(t, "unmatched", "amq.topic", "invoice.*")
		f.Fill(t, "unmatched", 3)
		f.Publish(t, "", "decimal", 1, func(int) amqp.Publishing {
			return amqp.Publishing{Headers: amqp.Table{"price": amqp.Decimal{Scale: 2, Value: 1}}, Body: testbed.Body(0, 0)}
		})
		amqp10test.Send(t, f.VHost, "/queues/value", &amqp10.Message{Value: string(testbed.Body(0, 0))})
		publisher := amqp10test.Connect(t, f.VHost)
		for _, address := range []string{"/queues/direct%20q", "/exchanges/amq.topic/order.new", "/queues/auto-delete", "/queues/decimal"} {
			publisher.Send(t, address, amqp10test.Numbered(0, 3)...)
		}
		testbed.Eventually(t, func() error { return wantPlanned(f.plan(t), "auto-delete", manifest.Truncated) })

		m := f.backUp(t)

		f.wantOverAMQP10(t, m, "direct q", 3)
		f.wantOverAMQP10(t, m, "bound", 3)
		f.wantOverAMQP10(t, m, "value", 1)
		f.wantCaptured(t, m, "unmatched", 3)
		// These cannot be read over AMQP 1.0, so the backup keeps what AMQP 0-9-1 shows, and says so.
		for queue, count := range map[string]int{"auto-delete": 3, "decimal": 4} {
			if wantShort(t, m, queue, reason.QueueConverted); len(f.stored(t, m, queue)) != count {
				t.Errorf("the backup has messages %v of %q", f.stored(t, m, queue), queue)
			}
			f.WaitDepth(t, queue, count)
		}
		if len(m.Warnings) != 0 {
			t.Errorf("got warnings %q", m.Warnings)
		}
	})
}

func TestAQueuesBytesShowItsAMQP10Messages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	const depth = 3
	f.Declare(t, "quorum", testbed.Quorum, nil)
	for _, name := range []string{"classic", "ids", "both", "refilled"} {
		f.Declare(t, name, testbed.Classic, nil)
	}
	for _, name := range []string{"quorum", "classic"} {
		amqp10test.Send(t, f.VHost, amqp10test.Queue(name), amqp10test.Numbered(0, depth)...)
	}
	for n := range depth {
		amqp10test.Send(t, f.VHost, amqp10test.Queue("ids"), &amqp10.Message{Properties: &amqp10.MessageProperties{MessageID: "id"}, Data: [][]byte{testbed.Body(n, 0)}})
	}
	amqp10test.Send(t, f.VHost, amqp10test.Queue("both"), amqp10test.Numbered(0, depth-1)...)
	f.Publish(t, "", "both", 1, func(int) amqp.Publishing {
		return amqp.Publishing{Headers: amqp.Table{"table": amqp.Table{"k": "v"}}, Body: testbed.Body(depth-1, 0)}
	})
	f.Publish(t, "", "refilled", depth, testbed.Numbered(0, 1000))
	testbed.Eventually(t, func() error {
		var queues []management.QueueSize
		f.Broker.API(t, http.MethodGet, testbed.Path("queues", f.Name), nil, &queues)
		if slices.ContainsFunc(queues, func(q management.QueueSize) bool { return q.Messages != depth || q.Bytes == 0 }) {
			return fmt.Errorf("the statistics have %v", queues)
		}
		return f.lacksSignsOfAMQP10(t)
	})
	// For some seconds the broker still reports the bytes of the larger messages.
	f.Drain(t, "refilled", depth)
	f.Fill(t, "refilled", depth)

	m := f.backUp(t)

	f.wantOverAMQP10(t, m, "classic", depth)
	f.wantOverAMQP10(t, m, "ids", depth)
	if !f.Broker.AtLeast(4, 3) { // From 4.3 a quorum queue counts the properties of every message.
		f.wantOverAMQP10(t, m, "quorum", depth)
		f.wantInSource(t, "quorum", depth, 2)
	}
	wantShort(t, m, "both", reason.BothProtocols)
	wantSequence(t, "the backup", f.stored(t, m, "both"), sequence(depth))
	if f.wantCaptured(t, m, "refilled", depth); entryOf(t, m, "refilled").Protocol != manifest.OverAMQP {
		t.Errorf("got %+v", entryOf(t, m, "refilled"))
	}
}

func wantPlanned(plan *backup.Plan, queue string, status manifest.QueueStatus) error {
	if !slices.ContainsFunc(plan.Refused(), func(q backup.PlannedQueue) bool { return q.Name == queue && q.Status == status }) {
		return fmt.Errorf("the dry run has %+v", plan.Queues)
	}
	return nil
}

func TestAMQP10QueuesIsRefusedBeforeVersionFour(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Legacy(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.job.Backup.AMQP10Queues = []string{"q"}
	_, err := f.try(t.Context())
	wantWords(t, fmt.Sprint(err), "backup.amqp10_queues needs RabbitMQ 4")
}

func TestADrainOverAMQP10StoresEachMessageOnceThroughALostConnection(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, onQueueTypes(func(t *testing.T, f *fixture, queueType string) {
		const count = 600
		f.Declare(t, "q", queueType, nil)
		messages := amqp10test.Numbered(0, count)
		messages[0].ApplicationProperties = map[string]any{"id": amqp10.UUID{1}}
		amqp10test.Send(t, f.VHost, "/queues/q", messages...)
		f.drains("q")
		link := proxy.New(t, f.Broker.AMQPPort)
		f.job.Source.AMQPURL = config.Secret(f.URLVia(link.Port()))
		f.atWrite(manifest.FileName, 3, func(write func() error) error {
			link.DropAll()
			return write()
		})

		m := f.backUp(t)

		f.wantOverAMQP10(t, m, "q", count)
		f.WaitDepth(t, "q", 0)
	}))
}
