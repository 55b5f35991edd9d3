package restore

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
)

const (
	// batchesPerSecond keeps a rate limit smooth.
	batchesPerSecond = 10
	// A shallow queue is sent in less time than its confirms take to come, so a
	// worker sends up to maxUnsettled of them before it waits.
	shallowMessages = 100
	shallowBytes    = 256 << 10
	maxUnsettled    = 16
)

// worker restores one queue after another, over one connection while they
// share a vhost.
type worker struct {
	*restore

	batchSize int64
	// limiter is shared by all workers, and nil if there is no limit.
	limiter *rate.Limiter
	alarms  *alarmWatch
	line    *line
	// unsettled have sent all that they will, and have yet to be drained.
	unsettled []*pump
}

// line is a connection with a channel for each unsettled queue, so that a
// message that one queue refuses leaves no other's in doubt.
type line struct {
	vhost      string
	conn       *amqp091.Conn
	publishers []*amqp091.Publisher
}

// assignment is a transfer whose first segment is already on its way.
type assignment struct {
	transfer *transfer
	feed     *records.Feed
}

// publishAll delivers every message that is not yet confirmed. The first
// failure stops the other queues as cleanly as an interrupt does.
func (r *restore) publishAll(ctx context.Context) error {
	pending := plan.Filter(r.transfers, func(t *transfer) bool { return t.Messages > 0 && !t.Progress.Done })
	workers := min(r.settings.MaxConcurrentQueues, r.plan.Work.Connections, len(pending))
	alarms := &alarmWatch{endpoint: r.target.Endpoint}
	defer alarms.asking.Wait()
	prototype := worker{restore: r, alarms: alarms, batchSize: int64(r.settings.ProduceBatchSize)}
	if limit := r.settings.RateLimitMessagesPerSec; limit > 0 {
		prototype.batchSize = min(prototype.batchSize, int64(max(1, limit/batchesPerSecond)))
		prototype.limiter = rate.NewLimiter(rate.Limit(limit), int(prototype.batchSize))
	}

	group, stop := errgroup.WithContext(ctx)
	assignments := make(chan assignment, max(0, workers-1))
	for range workers {
		w := prototype
		group.Go(func() error { return w.work(stop, assignments) })
	}
	for _, t := range pending {
		next := assignment{transfer: t, feed: r.records.NewFeed(stop, t.Queue, t.Progress.Confirmed)}
		select {
		case assignments <- next:
			continue
		case <-stop.Done():
			next.feed.Close()
		}
		break
	}
	close(assignments)
	err := group.Wait()
	for unclaimed := range assignments {
		unclaimed.feed.Close()
	}
	if err == nil {
		return context.Cause(ctx)
	}
	return err
}

func (w *worker) work(stop context.Context, assignments <-chan assignment) error {
	defer w.hangUp()
	for a := range assignments {
		err := w.restoreQueue(stop, a.transfer, a.feed)
		a.feed.Close()
		if err != nil {
			return err
		}
	}
	return w.settle(stop)
}

// restoreQueue may leave the queue unsettled, but leaves none if it fails.
func (w *worker) restoreQueue(stop context.Context, t *transfer, feed *records.Feed) error {
	if stop.Err() != nil {
		return cmp.Or(w.settle(stop), context.Cause(stop))
	}
	if len(w.unsettled) > 0 && (!t.isShallow() || t.Target.Vhost != w.line.vhost) {
		if err := w.settle(stop); err != nil {
			return err
		}
	}
	events := w.observer.Queue(t.Target.Vhost, t.Target.Name, t.TargetType())
	events.Emit(event.Event{Kind: event.QueueStarted, Messages: t.Remaining()})
	p, err := w.startPump(stop, t, feed, events)
	if err != nil {
		return worstOf(stop, w.settle(stop), announceEnd(stop, t, events, err))
	}
	w.unsettled = append(w.unsettled, p)
	// One channel is left for requests.
	if p.err == nil && t.isShallow() && w.plan.Work.ChannelsToSpare && len(w.unsettled) < min(maxUnsettled, w.line.conn.MaxChannels()-1) {
		return nil
	}
	return w.settle(stop)
}

func (t *transfer) isShallow() bool {
	return !t.Progress.ViaStreamProtocol && t.Messages <= shallowMessages && t.Bytes() <= shallowBytes
}

// settle drains every queue before it finishes any, as finishing one that has
// failed resets the connection.
func (w *worker) settle(stop context.Context) (err error) {
	for _, p := range w.unsettled {
		p.drain(stop)
	}
	for _, p := range w.unsettled {
		err = worstOf(stop, err, announceEnd(stop, p.transfer, p.events, p.finish()))
	}
	w.unsettled = nil
	return err
}

// worstOf returns the earlier error, unless it only says that stop has ended.
func worstOf(stop context.Context, earlier, later error) error {
	if earlier == nil || wait.EndedBy(stop, earlier) && later != nil && !wait.EndedBy(stop, later) {
		return later
	}
	return earlier
}

// announceEnd reports a queue's outcome, and returns it with the queue's name.
func announceEnd(stop context.Context, t *transfer, events event.Queue, err error) error {
	if err == nil {
		events.Emit(event.Event{Kind: event.QueueFinished})
		return nil
	}
	if wait.EndedBy(stop, err) {
		t.report.Error = "stopped before its end"
	} else {
		t.report.Error = err.Error()
		err = fmt.Errorf("queue %s: %w", t.Target, err)
	}
	events.Emit(event.Event{Kind: event.QueueFinished, Text: t.report.Error})
	return err
}

// publisherIn returns a channel of w.line that no unsettled queue is using.
func (w *worker) publisherIn(ctx context.Context, vhost string) (*amqp091.Publisher, error) {
	if w.line == nil || w.line.vhost != vhost || w.line.conn.IsClosed() && len(w.unsettled) == 0 {
		w.hangUp()
		conn, err := w.target.Endpoint.Dial(ctx, vhost)
		if err != nil {
			return nil, err
		}
		w.line = &line{vhost: vhost, conn: conn}
	}
	if len(w.line.publishers) == len(w.unsettled) {
		if len(w.unsettled) > 0 {
			// Cancelling a request would drop the confirms that are due.
			ctx = w.unsettled[0].supervised
		}
		publisher, err := w.line.conn.NewPublisher(ctx, w.logAlarm)
		if err != nil {
			return nil, err
		}
		w.line.publishers = append(w.line.publishers, publisher)
	}
	return w.line.publishers[len(w.unsettled)], nil
}

func (w *worker) logAlarm(reason string, blocked bool) {
	if blocked {
		w.observer.Log().Warn("blocked by an alarm on the target; the restore goes on when it clears", "reason", reason)
	} else {
		w.observer.Log().Info("the target's alarm has cleared")
	}
}

func (w *worker) hangUp() {
	if w.line != nil {
		w.line.conn.Close()
		w.line = nil
	}
}
