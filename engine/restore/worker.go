package restore

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// batchesPerSecond keeps a rate limit smooth.
const batchesPerSecond = 10

// worker restores one queue after another, over one connection while they
// share a vhost.
type worker struct {
	*restore

	batchSize int64
	// limiter is shared by all workers, and nil if there is no limit.
	limiter *rate.Limiter
	line    *line
}

// line is a connection with a channel to publish on.
type line struct {
	vhost     string
	conn      *broker.Conn
	publisher *broker.Publisher
}

// assignment is a transfer whose first segment is already on its way.
type assignment struct {
	transfer *transfer
	feed     *feed
}

// publishAll delivers every message that is not yet confirmed. The first
// failure stops the other queues as cleanly as an interrupt does.
func (r *restore) publishAll(ctx context.Context) error {
	pending := filter(r.transfers, func(t *transfer) bool { return t.Messages > 0 && !t.progress.Done })
	workers := min(r.settings.MaxConcurrentQueues, r.target.connections, len(pending))
	prototype := worker{restore: r, batchSize: int64(r.settings.ProduceBatchSize)}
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
		next := assignment{transfer: t, feed: r.newFeed(stop, t, t.progress.Confirmed)}
		select {
		case assignments <- next:
			continue
		case <-stop.Done():
			next.feed.close()
		}
		break
	}
	close(assignments)
	err := group.Wait()
	for unclaimed := range assignments {
		unclaimed.feed.close()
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
		a.feed.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) restoreQueue(stop context.Context, t *transfer, records *feed) error {
	if stop.Err() != nil {
		return context.Cause(stop)
	}
	events := w.observer.Queue(t.Target.Vhost, t.Target.Name, t.targetType())
	events.Emit(event.Event{Kind: event.QueueStarted, Messages: t.remaining()})
	err := w.pump(stop, t, records, events)
	if err == nil {
		events.Emit(event.Event{Kind: event.QueueFinished})
		return nil
	}
	if isStop(stop, err) {
		t.report.Error = "stopped before its end"
	} else {
		t.report.Error = err.Error()
		err = fmt.Errorf("queue %s: %w", t.Target, err)
	}
	events.Emit(event.Event{Kind: event.QueueFinished, Text: t.report.Error})
	return err
}

func (w *worker) lineTo(ctx context.Context, vhost string) (*line, error) {
	if w.line != nil && w.line.vhost == vhost && !w.line.conn.IsClosed() {
		return w.line, nil
	}
	w.hangUp()
	conn, err := w.target.endpoint.Dial(ctx, vhost)
	if err != nil {
		return nil, err
	}
	publisher, err := conn.NewPublisher(ctx, w.logAlarm)
	if err != nil {
		conn.Close()
		return nil, err
	}
	w.line = &line{vhost: vhost, conn: conn, publisher: publisher}
	return w.line, nil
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
