package publish

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// A small queue is sent in less time than its confirms take to come, so a
// worker sends up to maxOpenQueues of them before it waits.
const (
	smallQueueMessages = 100
	smallQueueBytes    = 256 << 10
	maxOpenQueues      = 16
)

// worker sends one queue after another.
type worker struct {
	queueSinks  queueSinks
	streamSinks streamSinks
	watchdog    watchdog
	limit       rateLimit
	checkpoint  Checkpoint
	checkClaim  func(vhost string) error
	observer    event.Observer
	// mayOverlap means that the user may have a channel for each open queue.
	mayOverlap bool

	// open have sent all that they will, and wait for confirms. They are in one vhost.
	open []*sender
}

func (w *worker) run(stop context.Context, tasks <-chan task) error {
	defer w.queueSinks.close()
	for t := range tasks {
		err := w.sendQueue(stop, t)
		t.feed.Close()
		if err != nil {
			return err
		}
	}
	return w.finishOpen(stop)
}

// sendQueue may leave the queue open. If it fails, no queue is left open.
func (w *worker) sendQueue(stop context.Context, t task) error {
	q := t.queue
	if stop.Err() != nil {
		return cmp.Or(w.finishOpen(stop), context.Cause(stop))
	}
	if len(w.open) > 0 && (!isSmall(q) || q.Target.Vhost != w.open[0].queue.Target.Vhost) {
		if err := w.finishOpen(stop); err != nil {
			return err
		}
	}
	events := w.observer.Queue(q.Target.Vhost, q.Target.Name, q.TargetType())
	events.Emit(event.Event{Kind: event.QueueStarted, Messages: q.Remaining()})
	sink, err := w.openSink(stop, q, t.result)
	if err != nil {
		return mainError(stop, w.finishOpen(stop), reportEnd(stop, q, t.result, events, err))
	}
	s := &sender{queue: q, result: t.result, sink: sink, limit: w.limit, events: events, meter: events.Meter(event.Published)}
	s.tracker = &tracker{checkpoint: w.checkpoint, key: q.Key(), progress: &t.result.Progress, resumed: q.Start.Confirmed, sink: sink, events: events}
	s.brokerCtx, s.stopWatchdog = w.watchdog.start(stop, q.Target.Vhost, sink, s.tracker, events.Log())
	s.err = s.send(stop, t.feed)
	w.open = append(w.open, s)
	if s.err == nil && isSmall(q) && w.mayOverlap && len(w.open) < min(maxOpenQueues, w.queueSinks.maxChannels()) {
		return nil
	}
	return w.finishOpen(stop)
}

func isSmall(q *plan.Queue) bool {
	return !q.Start.ViaStreamProtocol && q.Messages <= smallQueueMessages && q.Bytes <= smallQueueBytes
}

// openSink records that the queue has begun, and then chooses its protocol.
func (w *worker) openSink(ctx context.Context, q *plan.Queue, result *Result) (sink, error) {
	if err := w.checkClaim(q.Target.Vhost); err != nil {
		return nil, err
	}
	if result.Progress.StartedAt.IsZero() {
		result.Progress.StartedAt = time.Now().UTC()
	}
	if err := w.checkpoint.SaveQueue(ctx, q.Key(), result.Progress); err != nil {
		return nil, err
	}
	if q.Start.ViaStreamProtocol {
		return w.streamSinks.open(ctx, q, result)
	}
	if len(w.open) > 0 {
		// Cancelling a request closes the connection, on which confirms are still due.
		ctx = w.open[0].brokerCtx
	}
	return w.queueSinks.open(ctx, q, result, len(w.open))
}

// finishOpen waits for all confirms first, since finishing a failed queue resets the connection.
func (w *worker) finishOpen(stop context.Context) (err error) {
	for _, s := range w.open {
		s.awaitConfirms(stop)
	}
	for _, s := range w.open {
		err = mainError(stop, err, reportEnd(stop, s.queue, s.result, s.events, s.finish()))
	}
	w.open = nil
	return err
}

// mainError returns the earlier error, unless that only says that stop has ended.
func mainError(stop context.Context, earlier, later error) error {
	if earlier == nil || wait.EndedBy(stop, earlier) && later != nil && !wait.EndedBy(stop, later) {
		return later
	}
	return earlier
}

// reportEnd records and emits a queue's outcome, and returns it with the queue's name.
func reportEnd(stop context.Context, q *plan.Queue, result *Result, events event.Queue, err error) error {
	if wait.EndedBy(stop, err) {
		result.Error = "stopped before all messages were restored"
	} else if err != nil {
		result.Error = err.Error()
		err = fmt.Errorf("restore queue %s: %w", q.Target, err)
	}
	events.Emit(event.Event{Kind: event.QueueFinished, Text: result.Error})
	return err
}
