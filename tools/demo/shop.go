package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	vhost    = "shop"
	exchange = "events"
)

type queue struct {
	name, queueType string
	depth           int
}

var queues = []queue{
	{"orders", testbed.Quorum, 20_000},
	{"emails", testbed.Classic, 5_000},
	{"audit", testbed.Stream, 10_000},
}

func (d *demo) fill(ctx context.Context) error {
	if err := d.source.CreateVHost(ctx, vhost); err != nil {
		return err
	}
	for _, q := range queues {
		if err := d.source.WithChannel(vhost, func(ch *amqp.Channel) error { return q.fill(ctx, ch) }); err != nil {
			return err
		}
		fmt.Fprintf(d.out, "%s/%s (%s): %d messages\n", vhost, q.name, q.queueType, q.depth)
	}
	return nil
}

func (q queue) fill(ctx context.Context, ch *amqp.Channel) error {
	err := errors.Join(
		ch.ExchangeDeclare(exchange, amqp.ExchangeTopic, true, false, false, false, nil),
		testbed.DeclareQueue(ch, q.name, q.queueType, nil),
		ch.QueueBind(q.name, q.name+".#", exchange, false, nil),
	)
	if err != nil {
		return err
	}
	return testbed.Publish(ctx, ch, exchange, q.name+".created", q.depth, func(i int) amqp.Publishing {
		return amqp.Publishing{
			DeliveryMode: amqp.Persistent,
			ContentType:  "application/json",
			MessageId:    fmt.Sprint(q.name, "-", i),
			Headers:      amqp.Table{"customer": int64(i % 97)},
			Body:         fmt.Appendf(nil, `{"id": %d, "cents": %d}`, i, i*37%10_000),
		}
	})
}

func (d *demo) compare(ctx context.Context) error {
	table := tabwriter.NewWriter(d.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "QUEUE\tMESSAGES\tSOURCE DIGEST\tTARGET DIGEST")
	var differences []error
	for _, q := range queues {
		source, sourceErr := q.digest(ctx, d.source.Broker)
		target, targetErr := q.digest(ctx, d.target.Broker)
		if err := errors.Join(sourceErr, targetErr); err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%d\t%.16s\t%.16s\n", q.name, q.depth, source, target)
		if source != target {
			differences = append(differences, fmt.Errorf("the brokers differ in %s", q.name))
		}
	}
	if err := errors.Join(append(differences, table.Flush())...); err != nil {
		return err
	}
	fmt.Fprintln(d.out, "\nBoth brokers hold the same messages, in the same order.")
	return nil
}

// digest waits until the queue has exactly its depth, and hashes the messages in order.
func (q queue) digest(ctx context.Context, broker *testbed.Broker) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var args amqp.Table
	if q.queueType == testbed.Stream {
		args = testbed.FromStart()
	}
	if err := broker.AwaitDepth(ctx, vhost, q.name, q.depth); err != nil {
		return "", err
	}
	hash := sha256.New()
	err := broker.WithChannel(vhost, func(ch *amqp.Channel) error {
		return testbed.Consume(ctx, ch, q.name, q.depth, args, func(m amqp.Delivery) {
			fmt.Fprintln(hash, m.Exchange, m.RoutingKey, m.DeliveryMode, m.ContentType, m.MessageId, m.Headers["customer"], string(m.Body))
		})
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
