package main

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	applicationPrefetch = 5
	// The consumer is the slower, so that a backlog lasts.
	publishPause = 10 * time.Millisecond
	consumePause = 20 * time.Millisecond
)

// An application publishes to a queue and consumes from it, and reconnects after any failure.
// Its records may be read once it has stopped.
type application struct {
	queue   *queue
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// next is the number of the next message. One that was not confirmed may or may not arrive.
	next      int
	confirmed []int
	received  []int
}

func startApplication(ctx context.Context, q *queue) *application {
	a := &application{queue: q, next: q.depth, confirmed: upTo(q.depth)}
	ctx, a.cancel = context.WithCancel(ctx)
	for _, work := range []func(context.Context, *amqp.Channel) error{a.publish, a.consume} {
		a.workers.Go(func() {
			_ = q.retry(ctx, func(ch *amqp.Channel) error { return work(ctx, ch) }) // It ends only when stopped.
		})
	}
	return a
}

func (a *application) stop() {
	a.cancel()
	a.workers.Wait()
}

func (a *application) publish(ctx context.Context, ch *amqp.Channel) error {
	for ; ctx.Err() == nil; time.Sleep(publishPause) {
		n := a.next
		a.next++
		if err := testbed.Publish(ctx, ch, "", a.queue.name, 1, func(int) amqp.Publishing { return a.queue.message(n) }); err != nil {
			return err
		}
		a.confirmed = append(a.confirmed, n)
	}
	return nil
}

func (a *application) consume(ctx context.Context, ch *amqp.Channel) error {
	deliveries, err := a.queue.subscribe(ctx, ch, applicationPrefetch)
	if err != nil {
		return err
	}
	for d := range deliveries {
		a.received = append(a.received, a.queue.number(d))
		time.Sleep(consumePause)
		if err := d.Ack(false); err != nil {
			return err
		}
	}
	return errors.New("the deliveries ended")
}
