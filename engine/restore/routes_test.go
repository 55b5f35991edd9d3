package restore_test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestFanoutQueuesKeepTheirOwnDepths(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Exchange(t, "all", "fanout")
	for _, queue := range []string{"a", "b", "c"} {
		source.Declare(t, queue, testbed.Classic, nil)
		source.Bind(t, queue, "all", "")
	}
	source.Publish(t, "all", "", 10, testbed.Numbered(0, 0))
	ch := source.Channel(t)
	for range 4 {
		_, _, err := ch.Get("b", true)
		must(t, err)
	}
	s.backUp(source)
	s.run()
	s.target.DrainInOrder(t, "a", 10)
	wantSame(t, "b", testbed.Numbers(s.target.Drain(t, "b", 6)), []int{4, 5, 6, 7, 8, 9})
	s.target.DrainInOrder(t, "c", 10)
}

func TestTargetsOwnSubscribersGetNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.target.Bind(t, "q", "amq.topic", "#")
	// No export of definitions shows an exclusive queue.
	ch := s.target.Channel(t)
	subscriber, err := ch.QueueDeclare("", false, true, true, false, nil)
	must(t, err)
	must(t, ch.QueueBind(subscriber.Name, "watched", "amq.topic", false, nil))
	s.save(stored{name: "q", count: 10, edit: func(i int, record *message.Message, properties *content.Properties) {
		via("amq.topic", []string{"watched", "other"}[i%2])(i, record, properties)
	}})
	want(t, "ways", s.run().Queues[0].Delivery, restorereport.Delivery{OriginalExchange: 5, PrivateExchange: 5})
	s.target.DrainInOrder(t, "q", 10)
	want(t, "the subscriber's messages", len(takeAll(t, ch, subscriber.Name)), 0)
}

func TestRestoredMessageDeadLettersAsTheOriginal(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Exchange(t, "in", "fanout")
	source.Exchange(t, "dead", "direct")
	source.Declare(t, "work", testbed.Classic, amqp.Table{"x-dead-letter-exchange": "dead"})
	for _, queue := range []string{"audit", "dead-orders"} {
		source.Declare(t, queue, testbed.Classic, nil)
	}
	source.Bind(t, "work", "in", "")
	source.Bind(t, "audit", "in", "")
	source.Bind(t, "dead-orders", "dead", "orders")
	source.Publish(t, "in", "orders", 1, testbed.Numbered(0, 0))
	s.backUp(source)
	s.run()

	delivery, _, err := s.target.Channel(t).Get("work", false)
	must(t, err)
	must(t, delivery.Reject(false))
	s.target.DrainInOrder(t, "dead-orders", 1)
}

func TestDirectModeIgnoresCopyHeaders(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.PublishMode, s.job.Restore.QueueMapping = config.PublishDirect, map[string]string{"q": "renamed"}
	s.job.Restore.Verify = config.VerifyContent
	s.target.Declare(t, "copied", testbed.Classic, nil)
	s.save(stored{name: "q", count: 4, edit: func(i int, record *message.Message, properties *content.Properties) {
		via("amq.direct", "key")(i, record, properties)
		if i%2 == 1 {
			copies := content.Value{Kind: content.String, Data: []byte("copied")}.Append(nil)
			properties.SetHeaders(content.Table(nil).With("CC", content.Value{Kind: content.Array, Data: copies}))
		}
	}})
	want(t, "ways", s.run().Queues[0].Delivery, restorereport.Delivery{DefaultExchange: 2, PrivateExchange: 2})
	deliveries := s.target.Drain(t, "renamed", 4)
	want(t, "in order", slices.IsSorted(testbed.Numbers(deliveries)), true)
	want(t, "routing key", deliveries[1].RoutingKey, "renamed")
	want(t, "CC", fmt.Sprint(deliveries[1].Headers), "map[CC:[copied]]")
	want(t, "the copied queue's depth", s.target.Depth(t, "copied"), 0)
}

func TestReplayFollowsTheTargetsRoutes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.PublishMode, s.job.Restore.CreateMissingQueues = config.PublishReplay, false
	s.save(stored{name: "retired", count: 3, edit: via("old", "key")})
	s.fail(`exchange "old"`, "missing", "exchange_mapping")

	s.job.Restore.ExchangeMapping = map[string]string{"old": "amq.fanout"}
	for _, queue := range []string{"a", "b"} {
		s.target.Declare(t, queue, testbed.Classic, nil)
		s.target.Bind(t, queue, "amq.fanout", "")
	}
	s.run()
	s.fail("already finished")
	s.target.DrainInOrder(t, "a", 3)
	s.target.DrainInOrder(t, "b", 3)
}
