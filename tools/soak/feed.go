package main

import (
	"context"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	feedExchange = "amq.direct"
	feedPause    = 40 * time.Millisecond
)

// A feed publishes to a journaled queue, and records what became of each message.
type feed struct {
	queue *queue

	mu         sync.Mutex
	publishers int
	// sent is indexed by the messages' numbers. It may be read once every publisher has stopped.
	sent []sending
}

// A sending spans from before a message was sent until its confirm, or the failure.
type sending struct {
	span
	// publisher differs for each channel: a message that was not confirmed may arrive after those of the next.
	publisher int
	confirmed bool
}

func (f *feed) create(ctx context.Context) error {
	q := f.queue
	if err := q.create(ctx); err != nil {
		return err
	}
	return q.retry(ctx, func(ch *amqp.Channel) error { return ch.QueueBind(q.name, q.name, feedExchange, false, nil) })
}

// start runs a consumer, and a publisher on each of the nodes.
func (f *feed) start(ctx context.Context, nodes ...*testbed.Node) *application {
	a := &application{queue: f.queue}
	ctx, a.cancel = context.WithCancel(ctx)
	a.keepRunning(ctx, a.consume)
	for _, node := range nodes {
		q := *f.queue
		q.broker = node.Broker
		a.workers.Go(func() {
			_ = q.retry(ctx, func(ch *amqp.Channel) (err error) { // It ends only when stopped.
				for publisher := f.newPublisher(); err == nil && ctx.Err() == nil; time.Sleep(feedPause) {
					err = f.publish(ctx, ch, publisher, feedExchange, q.name, 1)
				}
				return err
			})
		})
	}
	return a
}

func (f *feed) newPublisher() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.publishers++
	return f.publishers
}

// burst publishes in small batches, so that each message's span stays short.
func (f *feed) burst(ctx context.Context, exchange, key string, count int) error {
	const batch = 250
	return f.queue.broker.WithChannel(f.queue.vhost, func(ch *amqp.Channel) (err error) {
		for publisher := f.newPublisher(); err == nil && count > 0; count -= batch {
			err = f.publish(ctx, ch, publisher, exchange, key, min(count, batch))
		}
		return err
	})
}

func (f *feed) publish(ctx context.Context, ch *amqp.Channel, publisher int, exchange, key string, count int) error {
	f.mu.Lock()
	first := len(f.sent)
	f.sent = append(f.sent, make([]sending, count)...)
	f.mu.Unlock()

	began := time.Now().UnixMilli()
	err := testbed.Publish(ctx, ch, exchange, key, count, func(i int) amqp.Publishing { return f.queue.message(first + i) })
	result := sending{span: span{began, time.Now().UnixMilli()}, publisher: publisher, confirmed: err == nil}

	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range count {
		f.sent[first+i] = result
	}
	return err
}
