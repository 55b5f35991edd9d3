package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The queue types.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = "stream"
)

// window is how many messages the helpers keep in flight.
const window = 2000

// Body returns the body of message number n: the number, then dots up to size bytes.
func Body(n, size int) []byte {
	body := strconv.AppendInt(nil, int64(n), 10)
	return append(body, bytes.Repeat([]byte{'.'}, max(0, size-len(body)))...)
}

// Number returns the number in a [Body], or -1 for any other body.
func Number(body []byte) int {
	digits, _, _ := bytes.Cut(body, []byte{'.'})
	n, err := strconv.Atoi(string(digits))
	if err != nil {
		return -1
	}
	return n
}

// Numbered returns a source of persistent messages whose bodies count up from first.
func Numbered(first, size int) func(int) amqp.Publishing {
	return func(i int) amqp.Publishing {
		return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: Body(first+i, size)}
	}
}

// WithChannel calls use with a channel to vhost, and disconnects afterwards.
func (b *Broker) WithChannel(vhost string, use func(*amqp.Channel) error) error {
	conn, err := b.Dial(vhost)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return use(ch)
}

// hangUp has a deadline because a broker in alarm does not answer a publisher's goodbye.
func hangUp(conn *amqp.Connection) {
	_ = conn.CloseDeadline(time.Now().Add(10 * time.Second)) // The broker may have hung up first.
}

// DeclareQueue declares a durable queue of the given type.
func DeclareQueue(ch *amqp.Channel, name, queueType string, args amqp.Table) error {
	all := amqp.Table{"x-queue-type": queueType}
	maps.Copy(all, args)
	_, err := ch.QueueDeclare(name, true, false, false, false, all)
	return err
}

// QueueDepth returns the number of messages that are ready in a queue.
func QueueDepth(ch *amqp.Channel, name string) (int, error) {
	queue, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
	return queue.Messages, err
}

// AwaitDepth waits until a queue exists and has exactly want messages ready.
func (b *Broker) AwaitDepth(ctx context.Context, vhost, queue string, want int) error {
	return Poll(ctx, func(context.Context) error {
		return b.WithChannel(vhost, func(ch *amqp.Channel) error {
			depth, err := QueueDepth(ch, queue)
			if err == nil && depth != want {
				err = fmt.Errorf("queue %q has %d messages ready, want %d", queue, depth, want)
			}
			return err
		})
	})
}

// FromStart returns the consumer arguments that read a stream from its first message.
func FromStart() amqp.Table { return amqp.Table{"x-stream-offset": "first"} }

// Publish sends message(0) to message(count-1) and waits until the broker has confirmed them all.
func Publish(ctx context.Context, ch *amqp.Channel, exchange, key string, count int, message func(int) amqp.Publishing) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	pending := make([]*amqp.DeferredConfirmation, min(count, window))
	for i := range count + len(pending) {
		slot := &pending[i%len(pending)]
		if *slot != nil {
			if acked, err := (*slot).WaitContext(ctx); !acked {
				return errors.Join(fmt.Errorf("message %d to %q was not confirmed", i-len(pending), key), err)
			}
		}
		if i < count {
			var err error
			if *slot, err = ch.PublishWithDeferredConfirm(exchange, key, false, false, message(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Consume passes the next count messages of a queue to visit, and acknowledges them. It fetches
// ahead, so ch must be closed to return the messages that follow.
func Consume(ctx context.Context, ch *amqp.Channel, queue string, count int, args amqp.Table, visit func(amqp.Delivery)) error {
	if count == 0 {
		return nil
	}
	if err := ch.Qos(min(count, window), 0, false); err != nil {
		return err
	}
	tag := UniqueName("testbed")
	deliveries, err := ch.Consume(queue, tag, false, false, false, false, args)
	if err != nil {
		return err
	}
	for got := 1; got <= count; got++ {
		var delivery amqp.Delivery
		select {
		case delivery = <-deliveries:
		case <-ctx.Done():
		}
		if delivery.Acknowledger == nil {
			return errors.Join(fmt.Errorf("queue %q gave %d of %d messages", queue, got-1, count), ctx.Err())
		}
		visit(delivery)
		if got%(window/4) == 0 || got == count {
			if err := delivery.Ack(true); err != nil {
				return err
			}
		}
	}
	return ch.Cancel(tag, false)
}
