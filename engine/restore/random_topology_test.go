package restore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A randomTopology has random traffic. Many share one vhost.
type randomTopology struct {
	*rand.Rand

	exchanges, queues []string
	// open are the exchanges that take publishes.
	open []string
	// byKeys has no exchange that routes by anything else.
	byKeys bool
	// spills has the exchanges with an alternate, and onward those bound to each.
	spills map[string]bool
	onward map[string][]string
}

// maySpill reports whether a message published to the exchange can meet one with an alternate.
func (m *randomTopology) maySpill(exchange string, hops int) bool {
	return m.spills[exchange] || hops > 0 && slices.ContainsFunc(m.onward[exchange], func(next string) bool { return m.maySpill(next, hops-1) })
}

func pick[T any](m *randomTopology, from ...T) T { return from[m.IntN(len(from))] }

func (m *randomTopology) key(words ...string) string {
	key := make([]string, m.IntN(4))
	for i := range key {
		key[i] = pick(m, words...)
	}
	return strings.Join(key, ".")
}

func buildMaze(t *testing.T, ch *amqp.Channel, seed uint64) *randomTopology {
	t.Helper()
	m := &randomTopology{Rand: rand.New(rand.NewPCG(seed, 0)), byKeys: true, spills: map[string]bool{}, onward: map[string][]string{}}
	for i := range 4 {
		m.exchanges = append(m.exchanges, fmt.Sprintf("x%d-%d", seed, i))
	}
	for i, name := range m.exchanges {
		kind, internal, arguments := pick(m, "direct", "direct", "topic", "topic", "topic", "fanout", "headers"), i > 0 && m.IntN(5) == 0, amqp.Table{}
		if m.IntN(3) == 0 {
			arguments["alternate-exchange"], m.spills[name] = pick(m, m.exchanges...), true
		}
		must(t, ch.ExchangeDeclare(name, kind, true, false, internal, false, arguments))
		if m.byKeys = m.byKeys && kind != "headers"; !internal {
			m.open = append(m.open, name)
		}
	}
	for i := range 3 {
		m.queues = append(m.queues, fmt.Sprintf("q%d-%d", seed, i))
		must(t, testbed.DeclareQueue(ch, m.queues[i], testbed.Classic, nil))
	}
	for range 9 {
		source, key, match := pick(m, m.exchanges...), m.key("a", "b", "", "*", "#"), amqp.Table{"colour": pick(m, "red", "blue")}
		// RabbitMQ 4.3.5 allows two of these wildcards, and one matches the same.
		key = strings.Replace(key, "#.#.#", "#", 1)
		if m.IntN(4) == 0 {
			destination := pick(m, m.exchanges...)
			m.onward[source] = append(m.onward[source], destination)
			must(t, ch.ExchangeBind(destination, key, source, false, match))
		} else {
			must(t, ch.QueueBind(pick(m, m.queues...), key, source, false, match))
		}
	}
	return m
}

// send publishes messages whose bodies are unique, and say whether they had a BCC.
func (m *randomTopology) send(t *testing.T, ch *amqp.Channel) {
	t.Helper()
	for i := range 60 {
		exchange, key := pick(m, m.open...), func() string { return m.key("a", "b", "") }
		if m.IntN(6) == 0 {
			exchange, key = "", func() string { return pick(m, m.queues...) }
		}
		headers := amqp.Table{"colour": pick(m, "red", "blue")}
		copies := pick(m, "", "", "", "CC", "BCC")
		if copies != "" {
			headers[copies] = []any{key()}
		}
		body := fmt.Appendf(nil, "%s %d %s", m.queues[0], i, copies)
		must(t, ch.PublishWithContext(t.Context(), exchange, key(), false, false, amqp.Publishing{Headers: headers, Body: body}))
	}
}

type seen struct {
	Body, Key string
	Headers   amqp.Table
}

func see(deliveries []amqp.Delivery) (all []seen) {
	for _, d := range deliveries {
		all = append(all, seen{string(d.Body), d.RoutingKey, d.Headers})
	}
	return all
}

func takeAll(t *testing.T, ch *amqp.Channel, queue string) (all []amqp.Delivery) {
	t.Helper()
	for {
		delivery, found, err := ch.Get(queue, true)
		must(t, err)
		if !found {
			return all
		}
		all = append(all, delivery)
	}
}

func TestEachQueueGetsItsOwnMessagesInRandomTopologies(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		source, s := b.VHost(t), sceneOn(t, b.VHost(t))
		from, to := source.Channel(t), s.target.Channel(t)
		must(t, from.Tx())
		var topologies []*randomTopology
		for seed := range uint64(25) {
			topologies = append(topologies, buildMaze(t, from, seed))
			topologies[seed].send(t, from)
		}
		must(t, from.TxCommit())
		s.backUp(source)

		var ways restorereport.Delivery
		for _, q := range s.run().Queues {
			ways.OriginalExchange += q.Delivery.OriginalExchange
			ways.DefaultExchange += q.Delivery.DefaultExchange
			ways.PrivateExchange += q.Delivery.PrivateExchange
		}
		if min(ways.OriginalExchange, ways.DefaultExchange, ways.PrivateExchange) < 100 {
			t.Errorf("the topologies hardly try one of the ways: %+v", ways)
		}
		s.wantNoLeftovers()
		for _, m := range topologies {
			m.compare(t, from, to)
		}
	})
}

func (m *randomTopology) compare(t *testing.T, from, to *amqp.Channel) {
	t.Helper()
	var originals, restored []amqp.Delivery
	copies := map[string]int{}
	for _, queue := range m.queues {
		was, now := takeAll(t, from, queue), takeAll(t, to, queue)
		if diff := cmp.Diff(see(was), see(now)); diff != "" {
			t.Fatalf("queue %s differs:\n%s", queue, diff)
		}
		for _, delivery := range was {
			copies[string(delivery.Body)]++
		}
		originals, restored = append(originals, was...), append(restored, now...)
	}
	// The source is the oracle: what reached one queue alone can do so again.
	for i, was := range originals {
		body := string(was.Body)
		certain := m.byKeys && !m.maySpill(was.Exchange, len(m.exchanges)) && !strings.HasSuffix(body, "BCC")
		if certain && copies[body] == 1 && restored[i].Exchange != was.Exchange {
			t.Errorf("%q came by %q, and went back by %q", body, was.Exchange, restored[i].Exchange)
		}
	}
}
