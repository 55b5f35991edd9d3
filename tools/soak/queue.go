package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A queue holds messages numbered from 0, whose content follows from their number.
type queue struct {
	broker    *testbed.Broker
	vhost     string
	name      string
	queueType string
	depth     int
	size      int
	salt      uint64
	clients   clients
	// held is how many messages a holding consumer takes.
	held int
	// prioritised gives the messages priorities, and routed a routing key each.
	prioritised, routed bool
}

// A quorum queue before 4.3 tells only those above 4 from the rest.
var backlogPriorities = []uint8{1, 3, 6}

const (
	urgentPriority = 9
	// fanout delivers any routing key.
	fanout = "amq.fanout"
)

func (q *queue) priority(n int) uint8 {
	switch {
	case !q.prioritised:
		return 0
	case n >= q.depth:
		return urgentPriority
	default:
		return backlogPriorities[uint(n)%uint(len(backlogPriorities))]
	}
}

// sequence is the same for messages that must stay in order among themselves.
func (q *queue) sequence(n int) int {
	switch {
	case n >= q.depth: // One that was not confirmed may arrive after its successor.
		return n + math.MaxUint8
	case n < q.held && q.queueType == testbed.Quorum: // These return behind those that a backup returned.
		return -1
	default:
		return int(q.priority(n))
	}
}

func routingKey(n int) string { return fmt.Sprint("key.", n) }

func (q *queue) hasConsumer() bool {
	return q.clients == publisherAndConsumer || q.clients == holdingConsumer
}

// conditions names what is special about the queue, as rows of the summary.
func (q *queue) conditions() []string {
	switch {
	case q.clients == holdingConsumer:
		return []string{q.queueType + " queue with unacknowledged messages"}
	case q.clients == urgentPublisher:
		return []string{q.queueType + " queue with priorities, and higher ones arriving"}
	case q.prioritised:
		return []string{q.queueType + " queue with priorities"}
	default:
		return nil
	}
}

// message has a body that does not compress, so that storage carries as many bytes as the broker.
func (q *queue) message(n int) amqp.Publishing {
	body := append(testbed.Body(n, 0), '.')
	random := rand.NewPCG(q.salt, uint64(n))
	for len(body) < q.size {
		body = binary.LittleEndian.AppendUint64(body, random.Uint64())
	}
	return amqp.Publishing{
		DeliveryMode: amqp.Persistent, MessageId: fmt.Sprint(q.name, n), Headers: amqp.Table{"n": int64(n)},
		Priority: q.priority(n), Body: body,
	}
}

// number returns the number of a delivery, or altered if it is not exactly that message.
func (q *queue) number(d amqp.Delivery) int {
	n := testbed.Number(d.Body)
	want := q.message(n)
	if !bytes.Equal(d.Body, want.Body) || d.MessageId != want.MessageId || d.Headers["n"] != want.Headers["n"] ||
		d.Priority != want.Priority || q.routed && d.RoutingKey != routingKey(n) {
		return altered
	}
	return n
}

// retry calls use until it succeeds, because a queue takes a while to return after a node does.
func (q *queue) retry(ctx context.Context, use func(*amqp.Channel) error) error {
	return testbed.Poll(ctx, func(context.Context) error { return q.broker.WithChannel(q.vhost, use) })
}

func (q *queue) declare(ch *amqp.Channel) error {
	var args amqp.Table
	if q.prioritised && q.queueType == testbed.Classic {
		args = amqp.Table{"x-max-priority": int32(urgentPriority)}
	}
	return testbed.DeclareQueue(ch, q.name, q.queueType, args)
}

func (q *queue) create(ctx context.Context) error {
	if err := q.retry(ctx, q.declare); err != nil {
		return err
	}
	return q.broker.WithChannel(q.vhost, func(ch *amqp.Channel) error {
		if !q.routed {
			return testbed.Publish(ctx, ch, "", q.name, q.depth, q.message)
		}
		err := ch.QueueBind(q.name, "", fanout, false, nil)
		for n := 0; n < q.depth && err == nil; n++ {
			err = testbed.Publish(ctx, ch, fanout, routingKey(n), 1, func(int) amqp.Publishing { return q.message(n) })
		}
		return err
	})
}

// awaitReturn waits until a backup has given back what it took, where a count can show that.
func (q *queue) awaitReturn(ctx context.Context) error {
	switch q.clients {
	case publisherAndConsumer:
		return nil
	case holdingConsumer:
		return q.settle(ctx, q.depth-q.held, 1)
	default:
		return q.settle(ctx, q.depth, 0)
	}
}

// settle waits until the queue answers, with at least depth messages ready and at most so many consumers.
// A stream only has to be readable: no reader can hold its messages, and its counts lag.
func (q *queue) settle(ctx context.Context, depth, consumers int) error {
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	return q.retry(ctx, func(ch *amqp.Channel) error {
		if q.queueType == testbed.Stream {
			_, err := q.subscribe(ctx, ch, 1)
			return err
		}
		state, err := ch.QueueDeclarePassive(q.name, true, false, false, false, nil)
		if err == nil && (state.Consumers > consumers || state.Messages < depth) {
			err = fmt.Errorf("%s has %d consumers and %d of %d messages", q.name, state.Consumers, state.Messages, depth)
		}
		return err
	})
}

// drain returns the numbers of all that the queue holds. It reads up to a marker that it puts at
// the tail of each priority, and so relies on no count from the broker or the product.
func (q *queue) drain(ctx context.Context) (numbers []int, err error) {
	if err := q.settle(ctx, 0, 0); err != nil {
		return nil, err
	}
	markerID, priorities := testbed.UniqueName("end"), []uint8{0}
	if q.prioritised {
		priorities = append(slices.Clone(backlogPriorities), urgentPriority)
	}
	marker := func(i int) amqp.Publishing {
		return amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: markerID, Priority: priorities[i]}
	}
	err = q.broker.WithChannel(q.vhost, func(ch *amqp.Channel) error {
		if err := testbed.Publish(ctx, ch, "", q.name, len(priorities), marker); err != nil {
			return err
		}
		deliveries, err := q.subscribe(ctx, ch, 500)
		if err != nil {
			return err
		}
		awaited := len(priorities)
		for d := range deliveries {
			if d.MessageId != markerID {
				numbers = append(numbers, q.number(d))
			} else if awaited--; awaited == 0 {
				return nil
			}
			if err := d.Ack(false); err != nil {
				return err
			}
		}
		return errors.Join(errors.New("the deliveries ended before the marker"), ctx.Err())
	})
	if err != nil {
		return nil, fmt.Errorf("drain %s: %w", q.name, err)
	}
	return numbers, nil
}

// subscribe consumes until ctx ends. The deliveries that were on their way still arrive.
func (q *queue) subscribe(ctx context.Context, ch *amqp.Channel, prefetch int) (<-chan amqp.Delivery, error) {
	var args amqp.Table
	if q.queueType == testbed.Stream {
		args = testbed.FromStart()
	}
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	return ch.ConsumeWithContext(ctx, q.name, "", false, false, false, false, args)
}
