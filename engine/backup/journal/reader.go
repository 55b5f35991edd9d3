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
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	consumersPerConnection = 128
	consumerTag            = "rabbitmq-backup-journal"
	concurrentInspections  = 4
	emptyAnswers           = 3
	// staleConsumerTimeout outlasts the heartbeats by which the broker notices that a connection of ours is dead.
	staleConsumerTimeout = 75 * time.Second
	// maxAborts is how often in a row the broker may abort a companion's own connection before its messages are given up.
	maxAborts    = 4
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
		var deleted bool
		r.appender.locked(func() {
			if deleted = q.entry.Deleted; max(q.state.ReadTo, q.state.LastArrival) > began {
				failures, aborts = 0, 0
			}
		})
		if deleted && !errors.Is(err, errAborted) {
			failures++ // The companion goes too, which is no cause for a warning.
			continue
		}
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
			} else if aborts > 1 && r.broker.Version.SpeaksAMQP10() {
				// Each protocol has values that the broker cannot convert to the other.
				r.appender.locked(func() { q.state.AMQP10 = !q.state.AMQP10 })
			}
		}
	}
}

// readSession returns nil when there is nothing to read, or the consumer only has to start again.
func (r *readers) readSession(ctx context.Context, q *queue, pool *amqp091.ConsumerPool) error {
	var vhost, name string
	var overAMQP10 bool
	s := &session{}
	deliver := func(d *delivery) { r.appender.deliver(q, s, d) }
	r.appender.locked(func() {
		q.state.Window = cmp.Or(q.state.Window, firstWindow(len(r.appender.queues)))
		vhost, name, s.window, overAMQP10 = q.entry.Vhost, q.companion, int64(q.state.Window), q.state.AMQP10
	})
	if name == "" || r.paused.Load() {
		return nil
	}
	before, err := r.awaitNoConsumer(ctx, vhost, name)
	if err != nil {
		return err
	}
	r.appender.locked(func() {
		q.session, q.state.Backlog.Behind = s, true
		s.shared, s.expected = before.Consumers > 0, before.Ready
	})
	defer r.appender.locked(func() { q.session = nil })
	consumer := &sharedConsumer{}
	if overAMQP10 {
		consumer.consumer, err = r.attach(ctx, vhost, name, s.window, deliver)
	} else {
		var dec decoder
		consumer.consumer, err = pool.Subscribe(ctx, vhost, amqp091.Subscription{
			Queue: name, Tag: consumerTag, Prefetch: int(s.window), OnDelivery: func(d *amqp091.Delivery) { deliver(dec.from091(d)) },
		})
	}
	if err != nil {
		return err
	}
	defer consumer.close(ctx)
	r.appender.locked(func() { s.consumer = consumer })

	err = r.probeUntilOver(ctx, q, s, overAMQP10)
	if errors.Is(err, broker.ErrAborted) {
		return fmt.Errorf("%w: %w", errAborted, err)
	}
	return err
}

func (r *readers) attach(ctx context.Context, vhost, name string, window int64, deliver func(*delivery)) (*link, error) {
	var dec decoder
	receiver, err := amqp10.OpenReceiver(ctx, r.broker.Client.Endpoint, vhost, name, amqp10.ReceiverOptions{
		OnDelivery: func(d *amqp10.Delivery) { deliver(dec.from10(d)) },
	})
	if err != nil {
		return nil, err
	}
	if err := receiver.Grant(ctx, window); err != nil {
		receiver.Close()
		return nil, err
	}
	return &link{receiver: receiver, inspect: func(ctx context.Context) (broker.QueueState, error) { return r.inspect(ctx, vhost, name) }}, nil
}

func (r *readers) inspect(ctx context.Context, vhost, name string) (state broker.QueueState, err error) {
	if err := r.inspections.Acquire(ctx, 1); err != nil {
		return state, err
	}
	defer r.inspections.Release(1)
	err = r.broker.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) (err error) {
		state, err = conn.Depth(ctx, name)
		return err
	})
	return state, err
}

// awaitNoConsumer waits for the broker to take back what a lost connection
// held. A consumer that started sooner would get newer messages first. It returns the last state.
func (r *readers) awaitNoConsumer(ctx context.Context, vhost, name string) (state broker.QueueState, _ error) {
	_, err := wait.Backoff(ctx, staleConsumerTimeout, r.pace.ProbeEvery, longestPause, func() (_ bool, err error) {
		// A queue that is too busy to answer is reported as empty, so it is asked again.
		for range emptyAnswers {
			if state, err = r.inspect(ctx, vhost, name); err != nil || state != (broker.QueueState{}) {
				break
			}
		}
		return state.Consumers == 0, err
	})
	return state, err
}

func (r *readers) probeUntilOver(ctx context.Context, q *queue, s *session, overAMQP10 bool) error {
	a := r.appender
	for !r.paused.Load() {
		var p probe
		a.locked(func() { p = q.beginProbe(a.clock.now()) })
		answer, err := s.consumer.inspect(ctx)
		if err != nil {
			return err
		}
		var restarts, leaves bool
		var queues int
		a.locked(func() {
			if a.writer != nil { // Deliveries after the last commit are not journaled.
				q.endProbe(p, answer)
			}
			restarts = s.mismatched
			s.leaving = !restarts && s.repeats == 0 && (s.nextWindow != 0 || q.state.AMQP10 != overAMQP10)
			leaves, queues = s.leaving, len(a.queues)
		})
		switch {
		case restarts:
			return nil
		case leaves:
			return r.handOver(ctx, q, s)
		}
		if err := wait.For(ctx, r.pace.probeInterval(queues)); err != nil {
			return err
		}
	}
	return nil
}

// handOver ends a session once it holds nothing, for a consumer with another window or protocol. What it returned would
// follow the messages that were on their way at the cancel, and a full companion would drop the one by which the rest are recognised.
func (r *readers) handOver(ctx context.Context, q *queue, s *session) error {
	if err := s.consumer.use(func(c consumer) error { return c.Cancel(ctx) }); err != nil {
		return err
	}
	_, err := wait.Until(ctx, capture.NoTimeout, r.pace.ProbeEvery, func() (done bool, _ error) {
		r.appender.locked(func() {
			if done = s.unacknowledged() == 0; done {
				q.state.Window = cmp.Or(s.nextWindow, q.state.Window)
			} else {
				r.appender.due.Send()
			}
		})
		return done || r.paused.Load(), s.consumer.consumer.Err()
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
		q.addLoss(manifest.Gap{Range: manifest.Range{First: q.state.ReadTo, Last: r.appender.clock.now()}, Code: reason.Undeliverable})
	})
	r.appender.due.Send()
}
