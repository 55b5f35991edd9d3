package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	consumersPerConnection = 128
	consumerTag            = "rabbitmq-backup-journal"
	concurrentInspections  = 4
	// staleConsumerTimeout outlasts the heartbeats by which the broker notices that a connection of ours is dead.
	staleConsumerTimeout = 75 * time.Second
	// maxAborts is how often in a row the broker may abort a companion's own connection before its messages are given up.
	maxAborts    = 3
	longestPause = 2 * time.Second
)

var errAborted = errors.New("the broker failed while it delivered messages")

// readers consume the companions.
type readers struct {
	broker   *discover.Broker
	appender *appender
	pace     Pace
	pool     *amqp091.ConsumerPool
	// inspections bounds the connections that look at a companion before it is consumed.
	inspections *semaphore.Weighted
	// paused keeps the messages in the companions, where max_bytes bounds them, while storage is stalled.
	paused atomic.Bool
}

// read consumes a queue's companion, through any outage, until ctx ends.
func (r *readers) read(ctx context.Context, q *queue) {
	pool, alone := r.pool, r.broker.Client.NewConsumerPool(1)
	defer alone.Close()
	var failures, aborts int
	for pause := time.Duration(0); wait.For(ctx, pause) == nil; pause = min(r.pace.ProbeEvery<<min(failures, 8), longestPause) {
		began := r.appender.clock.now()
		err := r.readSession(ctx, q, pool)
		r.appender.locked(func() {
			if max(q.state.ReadTo, q.state.LastArrival) > began {
				failures, aborts = 0, 0
			}
		})
		if err == nil || ctx.Err() != nil || r.paused.Load() {
			continue
		}
		if failures++; failures == 1 {
			q.events.Log().Warn("the journal cannot read the queue's companion; trying again", "cause", err)
		}
		// The broker aborts a whole connection over one message, so each companion that was on it goes on alone.
		if errors.Is(err, errAborted) {
			if pool, aborts = alone, aborts+1; aborts > maxAborts {
				r.discard(ctx, q)
			}
		}
	}
}

// readSession returns nil when there is nothing to read, or the consumer only has to start again.
func (r *readers) readSession(ctx context.Context, q *queue, pool *amqp091.ConsumerPool) error {
	var vhost, name string
	s := &session{}
	r.appender.locked(func() {
		q.state.Window = cmp.Or(q.state.Window, firstWindow(len(r.appender.queues)))
		vhost, name, s.window = q.entry.Vhost, q.companion, int64(q.state.Window)
	})
	if name == "" || r.paused.Load() {
		return nil
	}
	free, err := r.awaitNoConsumer(ctx, vhost, name)
	if err != nil {
		return err
	}
	r.appender.locked(func() { q.session, s.shared, q.state.Backlog.Behind = s, !free, true })
	defer r.appender.locked(func() { q.session = nil })
	consumer, err := pool.Subscribe(ctx, vhost, amqp091.Subscription{
		Queue: name, Tag: consumerTag, Prefetch: int(s.window),
		OnDelivery: func(d *amqp091.Delivery) { r.appender.deliver(q, s, d) },
	})
	if err != nil {
		return err
	}
	defer func() { _ = consumer.Close(ctx) }() // However it ends, the broker takes the messages back.
	r.appender.locked(func() { s.consumer = consumer })

	err = r.probeUntilOver(ctx, q, s)
	if errors.Is(err, broker.ErrAborted) {
		return fmt.Errorf("%w: %w", errAborted, err)
	}
	return err
}

// awaitNoConsumer waits for the broker to take back what a lost connection
// held. A consumer that started sooner would get newer messages first.
func (r *readers) awaitNoConsumer(ctx context.Context, vhost, name string) (bool, error) {
	return wait.Backoff(ctx, staleConsumerTimeout, r.pace.ProbeEvery, longestPause, func() (free bool, err error) {
		if err := r.inspections.Acquire(ctx, 1); err != nil {
			return false, err
		}
		defer r.inspections.Release(1)
		err = r.broker.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
			state, err := conn.Depth(ctx, name)
			free = state.Consumers == 0
			return err
		})
		return free, err
	})
}

func (r *readers) probeUntilOver(ctx context.Context, q *queue, s *session) error {
	a := r.appender
	for !r.paused.Load() {
		var p probe
		a.locked(func() { p = q.beginProbe(a.clock.now()) })
		answer, err := s.consumer.Inspect(ctx)
		if err = cmp.Or(s.consumer.Err(), err); err != nil {
			return err
		}
		var mismatched bool
		var window, queues int
		a.locked(func() {
			if a.writer != nil { // Deliveries after the last commit are not journaled.
				q.endProbe(p, answer)
			}
			mismatched, window, queues = s.mismatched, s.nextWindow, len(a.queues)
		})
		switch {
		case mismatched:
			return nil
		case window != 0:
			return r.resize(ctx, q, s, window)
		}
		if err := wait.For(ctx, r.pace.probeInterval(queues)); err != nil {
			return err
		}
	}
	return nil
}

// resize ends a session once it holds no more than one message, which any window can take back in order.
func (r *readers) resize(ctx context.Context, q *queue, s *session, window int) error {
	if err := s.consumer.Cancel(ctx); err != nil {
		return err
	}
	r.appender.due.Send()
	_, err := wait.Until(ctx, capture.NoTimeout, r.pace.ProbeEvery, func() (done bool, _ error) {
		r.appender.locked(func() {
			if done = s.unacknowledged() <= 1; done {
				q.state.Window = window
			}
		})
		return done || r.paused.Load(), s.consumer.Err()
	})
	return err
}

// discard empties a companion whose first messages cannot be delivered, so that the journal can go on.
func (r *readers) discard(ctx context.Context, q *queue) {
	var vhost, name string
	r.appender.locked(func() { vhost, name = q.entry.Vhost, q.companion })
	var purged int
	err := r.broker.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) (err error) {
		purged, err = conn.Purge(ctx, name)
		return err
	})
	if err == nil && purged == 0 {
		return
	}
	// After an error the messages may be gone too.
	r.appender.locked(func() {
		q.state.Tail.Heads = nil
		q.addGap(manifest.Gap{Range: manifest.Range{First: q.state.ReadTo, Last: r.appender.clock.now()}, Code: reason.Undeliverable})
	})
	r.appender.due.Send()
}
