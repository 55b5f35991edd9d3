package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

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
}

// message has a body that does not compress, so that storage carries as many bytes as the broker.
func (q *queue) message(n int) amqp.Publishing {
	body := append(testbed.Body(n, 0), '.')
	random := rand.NewPCG(q.salt, uint64(n))
	for len(body) < q.size {
		body = binary.LittleEndian.AppendUint64(body, random.Uint64())
	}
	return amqp.Publishing{
		DeliveryMode: amqp.Persistent, MessageId: fmt.Sprint(q.name, n), Headers: amqp.Table{"n": int64(n)}, Body: body,
	}
}

// number returns the number of a delivery, or altered if it is not exactly that message.
func (q *queue) number(d amqp.Delivery) int {
	n := testbed.Number(d.Body)
	want := q.message(n)
	if !bytes.Equal(d.Body, want.Body) || d.MessageId != want.MessageId || d.Headers["n"] != want.Headers["n"] {
		return altered
	}
	return n
}

// retry calls use until it succeeds, because a queue takes a while to return after a node does.
func (q *queue) retry(ctx context.Context, use func(*amqp.Channel) error) error {
	return testbed.Poll(ctx, func(context.Context) error { return q.broker.WithChannel(q.vhost, use) })
}

func (q *queue) create(ctx context.Context) error {
	if err := q.retry(ctx, func(ch *amqp.Channel) error { return testbed.DeclareQueue(ch, q.name, q.queueType, nil) }); err != nil {
		return err
	}
	return q.broker.WithChannel(q.vhost, func(ch *amqp.Channel) error {
		return testbed.Publish(ctx, ch, "", q.name, q.depth, q.message)
	})
}

// settle waits until the queue answers, has no consumers, and has at least depth messages ready.
// A stream only has to be readable: no reader can hold its messages, and its counts lag.
func (q *queue) settle(ctx context.Context, depth int) error {
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	return q.retry(ctx, func(ch *amqp.Channel) error {
		if q.queueType == testbed.Stream {
			_, err := q.subscribe(ctx, ch, 1)
			return err
		}
		state, err := ch.QueueDeclarePassive(q.name, true, false, false, false, nil)
		if err == nil && (state.Consumers > 0 || state.Messages < depth) {
			err = fmt.Errorf("%s has %d consumers and %d of %d messages", q.name, state.Consumers, state.Messages, depth)
		}
		return err
	})
}

// drain returns the numbers of all that the queue holds. It reads up to a marker that it puts at
// the tail, and so relies on no count from the broker or the product.
func (q *queue) drain(ctx context.Context) (numbers []int, err error) {
	if err := q.settle(ctx, 0); err != nil {
		return nil, err
	}
	marker := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: testbed.UniqueName("end")}
	err = q.broker.WithChannel(q.vhost, func(ch *amqp.Channel) error {
		if err := testbed.Publish(ctx, ch, "", q.name, 1, func(int) amqp.Publishing { return marker }); err != nil {
			return err
		}
		deliveries, err := q.subscribe(ctx, ch, 500)
		if err != nil {
			return err
		}
		for d := range deliveries {
			if d.MessageId == marker.MessageId {
				return nil
			}
			numbers = append(numbers, q.number(d))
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
