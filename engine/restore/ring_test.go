package restore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func publishKeys(t *testing.T, v *testbed.VHost, keys int) {
	t.Helper()
	ch := v.Channel(t)
	must(t, ch.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	for i := range keys {
		key := fmt.Sprint("customer-number-", i)
		confirm, err := ch.PublishWithDeferredConfirm("ring", key, false, false,
			amqp.Publishing{MessageId: "id of " + key, Headers: amqp.Table{"customer": "header of " + key}, Body: []byte(key)})
		must(t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		want(t, "confirmed", confirm.Wait(), true)
	}
}

func takeBodies(t *testing.T, ch *amqp.Channel, queue string) (bodies []string) {
	t.Helper()
	for {
		delivery, got, err := ch.Get(queue, true)
		if must(t, err); !got {
			return bodies
		}
		bodies = append(bodies, string(delivery.Body))
	}
}

func TestConsistentHashKeysFollowTheirBacklog(t *testing.T) {
	t.Parallel()
	const queues, advice = 12, "drain its queues before publishers start"
	queue := func(i int) string { return fmt.Sprint("q", i) }
	for name, c := range map[string]struct {
		source    func(testing.TB) *testbed.Broker
		arguments amqp.Table
		// keys is how many there are; few leave some queues empty.
		keys    int
		weights int
		// lateQueue is bound after the backlog came, so that no one ring explains it.
		lateQueue bool
	}{
		"routing key":  {source: testbed.Legacy, keys: 200, weights: 3},
		"header":       {source: testbed.Source, arguments: amqp.Table{"hash-header": "customer"}, keys: 8, weights: 1},
		"message id":   {source: testbed.Source, arguments: amqp.Table{"hash-property": "message_id"}, keys: 50, weights: 1},
		"changed ring": {source: testbed.Source, keys: 200, weights: 1, lateQueue: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, s := c.source(t).VHost(t), newScene(t)
			setup := source.Channel(t)
			must(t, setup.ExchangeDeclare("ring", "x-consistent-hash", true, false, false, false, c.arguments))
			bind := func(i int) {
				must(t, testbed.DeclareQueue(setup, queue(i), testbed.Classic, nil))
				must(t, setup.QueueBind(queue(i), fmt.Sprint(1+i%c.weights), "ring", false, nil))
			}
			for i := range queues {
				bind(i * 5 % queues)
			}
			publishKeys(t, source, c.keys)
			if c.lateQueue {
				bind(queues)
			}

			s.backUp(source)
			s.job.Restore.VhostMapping = map[string]string{source.Name: s.target.Name}
			want(t, "the plan says to drain first", strings.Contains(textOf(t, s.plan()), advice), c.lateQueue)
			if c.lateQueue {
				return
			}
			s.run()
			publishKeys(t, s.target, c.keys)
			reader := s.target.Channel(t)
			for i := range queues {
				depth, err := testbed.QueueDepth(setup, queue(i))
				must(t, err)
				keys := takeBodies(t, reader, queue(i))
				if len(keys) != 2*depth || !slices.Equal(keys[:depth], keys[depth:]) {
					t.Errorf("%s had %d keys, and now has %q", queue(i), depth, keys)
				}
			}
		})
	}
}
