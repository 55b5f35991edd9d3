package backup_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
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

// fillMixed has every tenth message published over AMQP 1.0, with something that only that protocol shows.
// The others have a table, which only AMQP 0-9-1 shows, and values that look as if they came from AMQP 1.0.
func (f *fixture) fillMixed(t *testing.T, queue string) (native map[int]*amqp10.Message, count int) {
	t.Helper()
	native = map[int]*amqp10.Message{}
	publisher := amqp10test.Connect(t, f.VHost)
	defer publisher.Close()
	for _, m := range []*amqp10.Message{
		{Properties: &amqp10.MessageProperties{Subject: new("subject"), MessageID: "id"}, ApplicationProperties: map[string]any{"z": int32(1), "a": "text"}},
		{Properties: &amqp10.MessageProperties{CorrelationID: uint64(8)}},
		{Properties: &amqp10.MessageProperties{CreationTime: new(time.UnixMilli(1_700_000_000_123))}},
		{ApplicationProperties: map[string]any{"symbol": amqp10.Symbol("s")}},
		{ApplicationProperties: map[string]any{"binary": []byte("b")}},
		{Footer: amqp10.Annotations{"x-signature": "s"}},
	} {
		f.Publish(t, "", queue, 9, func(n int) amqp.Publishing {
			headers := []amqp.Table{{"table": amqp.Table{"k": "v"}}, {"bytes": []byte("b")}, {"x-death": []any{amqp.Table{"count": int64(1)}}}}[n%3]
			return amqp.Publishing{Body: testbed.Body(count+n, 0), Headers: headers, MessageId: "urn:uuid:00000000-0000-0000-0000-000000000001"}
		})
		m.Header, m.Data = &amqp10.MessageHeader{Durable: true, Priority: 4}, [][]byte{testbed.Body(count+9, 0)}
		publisher.Send(t, amqp10test.Queue(queue), m)
		sent := new(amqp10.Message) // The client decodes a symbol as a string.
		must(t, sent.UnmarshalBinary(streamtest.Encode(t, m)))
		native[count+9], count = sent, count+10
	}
	return native, count
}

func TestADrainOfAQueueOfBothProtocolsHasEveryMessageWhole(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, onQueueTypes(func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		native, count := f.fillMixed(t, "q")
		testbed.Eventually(t, func() error { return f.lacksSignsOfAMQP10(t) })
		f.backUp(t) // A quorum queue that has had its messages back is looked at too.
		f.drains("q")
		f.job.Backup.PrefetchCount = 0

		m := f.backUp(t)

		var position int
		f.eachRecord(t, m, "q", func(record *message.Message) {
			if sent := native[position]; sent == nil {
				if record.Kind != message.FromQueue || testbed.Number(record.Body) != position {
					t.Errorf("message %d is stored as %+v", position, record)
				}
			} else {
				var stored amqp10.Message
				must(t, stored.UnmarshalBinary(record.Body))
				amqp10test.WantSame(t, []*amqp10.Message{&stored}, []*amqp10.Message{sent}, "x-exchange", "x-routing-key")
			}
			position++
		})
		if entry := entryOf(t, m, "q"); m.Status != manifest.Complete || position != count || entry.Protocol != manifest.OverAMQP10 {
			t.Errorf("the backup is %s, with %+v", m.Status, entry)
		}
		f.WaitDepth(t, "q", 0)
	}))
}

// lacksSignsOfAMQP10 fails while the broker still lists a publisher that has gone.
func (f *fixture) lacksSignsOfAMQP10(t *testing.T) error {
	t.Helper()
	for _, q := range f.plan(t).Queues {
		if q.Protocol == manifest.OverAMQP10 {
			return fmt.Errorf("%q would be read over AMQP 1.0", q.Name)
		}
	}
	return nil
}

func TestADrainThatConvertedAMessageBeyondItsFirstWindowIsPartial(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, onQueueTypes(func(t *testing.T, f *fixture, queueType string) {
		const depth = 2 * drainWindow
		f.drains("*")
		for _, queue := range []string{"mixed", "plain"} {
			f.Declare(t, queue, queueType, nil)
			f.Publish(t, "", queue, depth-1, func(n int) amqp.Publishing {
				return amqp.Publishing{Body: testbed.Body(n, 0), DeliveryMode: amqp.Persistent, AppId: "app", Headers: amqp.Table{"k": "v"}}
			})
		}
		f.Publish(t, "", "plain", 1, testbed.Numbered(depth-1, 0))
		amqp10test.Send(t, f.VHost, amqp10test.Queue("mixed"), amqp10test.Numbered(depth-1, 1)...)
		testbed.Eventually(t, func() error {
			var queues []struct {
				Messages   int
				Persistent int `json:"messages_persistent"`
			}
			f.Broker.API(t, http.MethodGet, testbed.Path("queues", f.Name), nil, &queues)
			if fmt.Sprint(queues) != fmt.Sprintf("[{%d %[1]d} {%[1]d %[1]d}]", depth) {
				return fmt.Errorf("the statistics have %v", queues)
			}
			return f.lacksSignsOfAMQP10(t)
		})

		m := f.backUp(t)

		f.wantDrained(t, m, "plain", depth)
		wantSequence(t, "the backup", f.stored(t, m, "mixed"), sequence(depth))
		// From 4.3 a quorum queue counts the properties of every message.
		if queueType == testbed.Classic || !returnsAreFree(f.Broker) {
			wantShort(t, m, "mixed", reason.QueueConverted)
		}
	}))
}

func TestADrainGivesNoMessageBackOnItsLastDelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.drains("*")
	const depth, limit = 5, 4
	for queue, isUsed := range map[string]func(int) bool{"first": func(n int) bool { return n == 0 }, "all": func(int) bool { return true }} {
		f.Declare(t, queue, testbed.Quorum, amqp.Table{"x-delivery-limit": limit})
		f.Fill(t, queue, depth)
		f.useDeliveries(t, queue, depth, limit, isUsed)
	}
	f.Declare(t, "decimal", testbed.Quorum, nil)
	f.Publish(t, "", "decimal", depth, func(n int) amqp.Publishing {
		return amqp.Publishing{Body: testbed.Body(n, 0), Headers: []amqp.Table{nil, {"price": amqp.Decimal{Scale: 2, Value: 1}}}[n/3]}
	})

	m := f.backUp(t)

	// A decimal aborts the look over AMQP 1.0.
	f.wantDrained(t, m, "decimal", depth)
	for _, queue := range []string{"first", "all"} {
		if entry := entryOf(t, m, queue); entry.Status != manifest.Captured || entry.MessageCount != depth {
			t.Errorf("got %+v", entry)
		}
		f.WaitDepth(t, queue, 0)
	}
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

func TestADrainKeepsTheOrderOfAQuorumQueueWhoseMessagesWereReturned(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		depths := map[string]int{"backed-up": drainWindow - 1, "backed-up-deep": 3 * drainWindow, "retried": drainWindow - 1, "retried-deep": 3 * drainWindow}
		for queue, depth := range depths {
			f.Declare(t, queue, testbed.Quorum, nil)
			f.Fill(t, queue, depth)
		}
		f.job.Source.Queues.Include = []string{"backed-up*"}
		f.backUp(t)
		for _, queue := range []string{"retried", "retried-deep"} {
			ch := f.Channel(t)
			must(t, ch.Qos(3, 0, false))
			deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
			must(t, err)
			for range 3 {
				next(t, deliveries)
			}
			must(t, ch.Close())
			f.WaitDepth(t, queue, depths[queue])
		}
		f.job.Source.Queues.Include = nil
		f.drains("*")

		m := f.backUp(t)

		for queue, depth := range depths {
			f.wantDrained(t, m, queue, depth)
		}
		if len(m.Effects()) > 0 {
			t.Errorf("got effects %q", m.Effects())
		}
	})
}
