package testbed

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (v *VHost) do(tb testing.TB, use func(*amqp.Channel) error) {
	tb.Helper()
	check(tb, v.Broker.WithChannel(v.Name, use))
}

// Declare declares a durable queue of type [Classic], [Quorum] or [Stream]; args may be nil.
func (v *VHost) Declare(tb testing.TB, queue, queueType string, args amqp.Table) {
	tb.Helper()
	v.do(tb, func(ch *amqp.Channel) error { return DeclareQueue(ch, queue, queueType, args) })
}

// Exchange declares a durable exchange.
func (v *VHost) Exchange(tb testing.TB, name, kind string) {
	tb.Helper()
	v.do(tb, func(ch *amqp.Channel) error { return ch.ExchangeDeclare(name, kind, true, false, false, false, nil) })
}

// Bind binds a queue to an exchange.
func (v *VHost) Bind(tb testing.TB, queue, exchange, key string) {
	tb.Helper()
	v.do(tb, func(ch *amqp.Channel) error { return ch.QueueBind(queue, key, exchange, false, nil) })
}

// Fill puts count persistent messages, numbered from 0, into a queue.
func (v *VHost) Fill(tb testing.TB, queue string, count int) {
	tb.Helper()
	v.Publish(tb, "", queue, count, Numbered(0, 0))
}

// Publish sends message(0) to message(count-1) and waits for their confirmations.
func (v *VHost) Publish(tb testing.TB, exchange, key string, count int, message func(int) amqp.Publishing) {
	tb.Helper()
	ctx, cancel := patient()
	defer cancel()
	v.do(tb, func(ch *amqp.Channel) error { return Publish(ctx, ch, exchange, key, count, message) })
}

// Depth returns the number of ready messages. Just after a reader has released messages it may
// be too low; [VHost.WaitDepth] allows for that.
func (v *VHost) Depth(tb testing.TB, queue string) (depth int) {
	tb.Helper()
	v.do(tb, func(ch *amqp.Channel) (err error) {
		depth, err = QueueDepth(ch, queue)
		return err
	})
	return depth
}

// WaitDepth waits until a queue exists and has exactly want messages ready.
func (v *VHost) WaitDepth(tb testing.TB, queue string, want int) {
	tb.Helper()
	ctx, cancel := patient()
	defer cancel()
	check(tb, v.Broker.AwaitDepth(ctx, v.Name, queue, want))
}

// Hold has a consumer with the tag "worker" take the queue's first count messages, and keep
// them unacknowledged until the test ends.
func (v *VHost) Hold(tb testing.TB, queue string, count int) []amqp.Delivery {
	tb.Helper()
	ch := v.Channel(tb)
	check(tb, ch.Qos(count, 0, false))
	deliveries, err := ch.Consume(queue, "worker", false, false, false, false, nil)
	check(tb, err)
	held := make([]amqp.Delivery, count)
	for i := range held {
		select {
		case held[i] = <-deliveries:
		case <-time.After(Patience):
			tb.Fatalf("%s delivered %d of %d messages", queue, i, count)
		}
	}
	return held
}

// Drain waits until a classic or quorum queue holds exactly count messages, and consumes them.
func (v *VHost) Drain(tb testing.TB, queue string, count int) []amqp.Delivery {
	tb.Helper()
	v.WaitDepth(tb, queue, count)
	return v.consume(tb, queue, count, nil)
}

// ReadStream returns the first count messages of a stream, as AMQP 0-9-1 shows them.
func (v *VHost) ReadStream(tb testing.TB, stream string, count int) []amqp.Delivery {
	tb.Helper()
	return v.consume(tb, stream, count, FromStart())
}

func (v *VHost) consume(tb testing.TB, queue string, count int, args amqp.Table) []amqp.Delivery {
	tb.Helper()
	ctx, cancel := patient()
	defer cancel()
	deliveries := make([]amqp.Delivery, 0, count)
	v.do(tb, func(ch *amqp.Channel) error {
		return Consume(ctx, ch, queue, count, args, func(d amqp.Delivery) { deliveries = append(deliveries, d) })
	})
	return deliveries
}

// DrainInOrder empties a queue, and fails the test unless it held what [VHost.Fill] with the
// same count puts there, in that order.
func (v *VHost) DrainInOrder(tb testing.TB, queue string, count int) {
	tb.Helper()
	for position, n := range Numbers(v.Drain(tb, queue, count)) {
		if n != position {
			tb.Fatalf("queue %q has message %d at position %d", queue, n, position)
		}
	}
}

// Numbers returns the [Number] of each delivery.
func Numbers(deliveries []amqp.Delivery) []int {
	numbers := make([]int, len(deliveries))
	for i, delivery := range deliveries {
		numbers[i] = Number(delivery.Body)
	}
	return numbers
}
