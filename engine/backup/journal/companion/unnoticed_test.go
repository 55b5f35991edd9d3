package companion_test

import (
	"errors"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	published = 60
	bodySize  = 512
	// fits is how many messages a companion holds, so that it overflows.
	fits = 10
)

// observed is all that the application sees.
type observed struct {
	Acks, Nacks, Returns             int
	Consumed, DeadLetters, Alternate []int
}

// newApplication has a queue whose rejects are dead-lettered by policy, and an exchange with an alternate exchange.
func newApplication(t *testing.T, b *testbed.Broker) *testbed.VHost {
	t.Helper()
	v := b.VHost(t)
	for _, name := range []string{"dead", "alternate"} {
		v.Exchange(t, name, "fanout")
		v.Declare(t, name, "classic", nil)
		v.Bind(t, name, name, "")
	}
	must(t, v.Channel(t).ExchangeDeclare("shop", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "alternate"}))
	v.Declare(t, "orders", "quorum", nil)
	v.Bind(t, "orders", "shop", "order")
	v.Bind(t, "orders", "amq.direct", "order")
	return v
}

// runApplication takes each message before it publishes the next, so only a companion ever fills up.
func runApplication(t *testing.T, v *testbed.VHost) (seen observed) {
	t.Helper()
	ch := v.Channel(t)
	must(t, ch.Confirm(false))
	returns := ch.NotifyReturn(make(chan amqp.Return, published))
	orders, err := ch.Consume("orders", "", false, false, false, false, nil)
	must(t, err)
	publish := func(exchange, key string, n int) {
		const mandatory = true
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, amqp.Publishing{Body: testbed.Body(n, bodySize)})
		must(t, err)
		if confirm.Wait() {
			seen.Acks++
		} else {
			seen.Nacks++
		}
	}
	const every = 10
	for n := range published {
		publish("shop", "order", n)
		order := <-orders
		seen.Consumed = append(seen.Consumed, testbed.Number(order.Body))
		if n%every > 0 {
			must(t, order.Ack(false))
			continue
		}
		must(t, order.Reject(false))
		publish("shop", "other", n)
		publish("amq.direct", "other", n)
	}
	seen.Returns = len(returns)
	seen.DeadLetters = testbed.Numbers(v.Drain(t, "dead", published/every))
	seen.Alternate = testbed.Numbers(v.Drain(t, "alternate", published/every))
	return seen
}

func TestTheApplicationCannotTell(t *testing.T) {
	t.Parallel()
	// It is set after the job's last check, as if the job were away.
	catchAll := func(t *testing.T, v *testbed.VHost) {
		t.Helper()
		v.Broker.API(t, http.MethodPut, testbed.Path("policies", v.Name, "all"), map[string]any{
			"pattern": ".*", "apply-to": "quorum_queues", "priority": 1000, "definition": map[string]any{
				"dead-letter-exchange": "dead", "overflow": "reject-publish", "max-length": 5, "message-ttl": 600_000, "delivery-limit": 1,
			},
		}, nil)
	}
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		control, v := newApplication(t, b), newApplication(t, b)
		for _, vhost := range []*testbed.VHost{control, v} {
			vhost.OperatorPolicy(t, "cap", ".*", map[string]any{"max-length": 2 * fits, "max-length-bytes": 1 << 30})
		}
		j := newJob(t, v, "orders")
		j.config.Journal.MaxBytes = fits*bodySize + bodySize/2 // From 4.3 properties count too.
		s := j.restart().sync(t)["orders"]
		equal(t, "the refusal", s.Refusal.Text, "")
		catchAll(t, control)
		catchAll(t, v)

		want := runApplication(t, control)
		if want.Nacks > 0 || want.Returns == 0 {
			t.Fatalf("the control run saw %+v, want returns and no nack", want)
		}
		equal(t, "what the application saw", runApplication(t, v), want)

		// The companion has kept the newest, and returning them often drops none.
		for range 25 {
			v.WaitDepth(t, s.Companion, fits)
			reader := v.Channel(t)
			deliveries, err := reader.Consume(s.Companion, "", false, false, false, false, nil)
			must(t, err)
			for range fits {
				<-deliveries
			}
			must(t, reader.Close())
		}
		equal(t, "the companion's messages", testbed.Numbers(v.Drain(t, s.Companion, fits)), want.Consumed[published-fits:])

		j.config.Journal.MaxBytes = 1 << 20
		raised := j.restart().sync(t)["orders"]
		equal(t, "BoundAt after max_bytes was raised", raised.BoundAt, s.BoundAt)
		equal(t, "the operator's limit", raised.MaxLength, 2*fits)
		equal(t, "warnings", len(raised.Warnings), 2) // That limit, and the queue's reject-publish.
		testbed.Eventually(t, func() error {          // The queue takes up the policy a moment later.
			if _, err := v.Channel(t).QueuePurge("orders", false); err != nil {
				return err
			}
			v.Publish(t, "shop", "order", 1, testbed.Numbered(0, 2*fits*bodySize))
			if v.Depth(t, s.Companion) == 0 {
				return errors.New("the companion drops a message that is larger than its old limit")
			}
			return nil
		})

		if b.AtLeast(4, 0) { // Before, an operator policy has no overflow.
			v.OperatorPolicy(t, "cap", ".*", map[string]any{"overflow": "reject-publish"})
			equal(t, "the refusal", j.sync(t)["orders"].Refusal.Code, reason.JournalPolicy)
			equal(t, "the bindings", sourcesOf(t, v, s.Companion), nil)
		}
	})
}
