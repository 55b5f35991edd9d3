package backup_test

import (
	"slices"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestADrainKeepsEachMessageInTheProtocolThatHasItWhole(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, onQueueTypes(func(t *testing.T, f *fixture, queueType string) {
		const depth = 70
		f.drains("*")
		f.job.Backup.MaxConcurrentQueues = 1
		link := proxy.New(t, f.Broker.AMQPPort)
		f.job.Source.AMQPURL = config.Secret(f.URLVia(link.Port()))
		for _, queue := range []string{"a-subjects", "plain", "uuid-later", "value-later"} {
			f.Declare(t, queue, queueType, nil)
		}
		// No publisher is attached by the time of the drain, so only the messages tell.
		amqp10test.Send(t, f.VHost, amqp10test.Queue("a-subjects"), amqp10test.Numbered(0, depth)...)
		f.Publish(t, "", "plain", depth, func(n int) amqp.Publishing {
			return amqp.Publishing{
				Body: testbed.Body(n, 0), AppId: "app", ReplyTo: "replies", Type: "order", MessageId: "id", Expiration: "3600000",
				Headers: amqp.Table{"table": amqp.Table{"k": "v"}, "bytes": []byte{1}, "x-list": []any{"a"}},
			}
		})
		for queue, last := range map[string]*amqp10.Message{
			"uuid-later":  {ApplicationProperties: map[string]any{"id": amqp10.UUID{1}}, Data: [][]byte{nil}},
			"value-later": {Value: int64(1)},
		} {
			f.Fill(t, queue, depth-1)
			amqp10test.Send(t, f.VHost, amqp10test.Queue(queue), last)
		}
		f.atWrite(manifest.FileName, 3, func(write func() error) error {
			link.DropAll()
			return write()
		})

		m := f.backUp(t)
		for _, entry := range m.Queues {
			var kinds []message.Kind
			var numbers []int
			f.eachRecord(t, m, entry.Name, func(record *message.Message) {
				body := record.Body
				if kinds = append(kinds, record.Kind); record.Kind == message.FromAMQP10 {
					body = codec.ToAMQP091(body).Body
				}
				numbers = append(numbers, testbed.Number(body))
			})
			// When the broker fails on a message, it is unknown whether the last acknowledgement arrived.
			if extra := int64(len(kinds) - depth); entry.Status != manifest.Captured || extra < 0 || extra > entry.MaybeTwice || extra > 0 && entry.Name != "uuid-later" {
				t.Fatalf("%q is %s with %d messages: %s", entry.Name, entry.Status, len(kinds), entry.Reason)
			}
			if numbers = numbers[:len(numbers)-1]; len(kinds) > depth {
				numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
			}
			wantSequence(t, entry.Name, numbers, sequence(depth-1))
			if plain := entry.Name == "plain"; plain == (kinds[len(kinds)-1] == message.FromAMQP10) || plain == (entry.Protocol == manifest.OverAMQP10) ||
				entry.Name == "a-subjects" && slices.Contains(kinds, message.FromQueue) {
				t.Errorf("%q was drained over %s, as the kinds %v", entry.Name, entry.Protocol, kinds)
			}
			f.WaitDepth(t, entry.Name, 0)
		}
	}))
}

func TestADrainRefusesAnAutoDeleteQueueThatIsFedOverAMQP10(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.drains("q")
	f.job.Backup.AMQP10Queues = []string{"q"}
	_, err := f.Channel(t).QueueDeclare("q", true, true, false, false, nil)
	must(t, err)
	amqp10test.Send(t, f.VHost, amqp10test.Queue("q"), amqp10test.Numbered(0, 3)...)
	wantShort(t, f.backUp(t), "q", reason.QueueConverted)
	f.WaitDepth(t, "q", 3)
}
