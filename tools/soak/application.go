package main

import (
	"context"
	"errors"
	"fmt"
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

// clients says who uses a queue while it is backed up.
type clients int

const (
	noClients clients = iota
	publisherAndConsumer
	// urgentPublisher sends messages that outrank all that the queue has.
	urgentPublisher
	// holdingConsumer takes the first messages, and never acknowledges them.
	holdingConsumer
)

// An application is a queue's clients. Those that publish or acknowledge reconnect after any
// failure. Its records may be read once it has stopped.
type application struct {
	queue   *queue
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// next is the number of the next message. One that was not confirmed may or may not arrive.
	next      int
	confirmed []int
	received  []int
}

// startApplication returns one that must be stopped, even with an error. A holding consumer
// connects to the given node, and has its messages by then.
func startApplication(ctx context.Context, q *queue, node *testbed.Broker) (*application, error) {
	a := &application{queue: q, next: q.depth, confirmed: upTo(q.depth)}
	ctx, a.cancel = context.WithCancel(ctx)
	switch q.clients {
	case publisherAndConsumer:
		a.keepRunning(ctx, a.publish)
		a.keepRunning(ctx, a.consume)
	case urgentPublisher:
		a.keepRunning(ctx, a.publish)
	case holdingConsumer:
		return a, a.hold(ctx, node)
	}
	return a, nil
}

func (a *application) keepRunning(ctx context.Context, work func(context.Context, *amqp.Channel) error) {
	a.workers.Go(func() {
		_ = a.queue.retry(ctx, func(ch *amqp.Channel) error { return work(ctx, ch) }) // It ends only when stopped.
	})
}

func (a *application) hold(ctx context.Context, node *testbed.Broker) error {
	holding := make(chan error, 2)
	a.workers.Go(func() {
		holding <- node.WithChannel(a.queue.vhost, func(ch *amqp.Channel) error {
			deliveries, err := a.queue.subscribe(ctx, ch, a.queue.held)
			if err != nil {
				return err
			}
			for n := range a.queue.held {
				if got := a.queue.number(<-deliveries); got != n {
					return fmt.Errorf("the holding consumer got message %d in place of %d", got, n)
				}
			}
			holding <- nil
			<-ctx.Done()
			return nil
		})
	})
	return <-holding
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
