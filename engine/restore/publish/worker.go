package publish

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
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
	job        Job
	pacer      *pacer
	queueSinks queueSinks
	alarms     *alarmPoller
	limit      rateLimit

	// open have sent all that they will, and wait for confirms. They are in one vhost.
	open []*sender
}

func (w *worker) run(stop context.Context, tasks <-chan task) error {
	defer w.queueSinks.close()
	for t := range tasks {
		if err := w.take(stop, t); err != nil {
			return err
		}
	}
	return w.finishOpen(stop)
}

// take closes the feed before it makes room, so that the next queue gets the feed's buffers.
func (w *worker) take(stop context.Context, t task) error {
	leave, err := w.pacer.enter(stop, t.queue.Queue)
	if err != nil {
		t.close()
		return cmp.Or(w.finishOpen(stop), err)
	}
	defer leave()
	defer t.close()
	return w.sendQueue(stop, t)
}

// sendQueue may leave the queue open. If it fails, no queue is left open.
func (w *worker) sendQueue(stop context.Context, t task) error {
	q := t.queue
	if len(w.open) > 0 && (!isSmall(q) || q.Target.Vhost != w.open[0].queue.Target.Vhost) {
		if err := w.finishOpen(stop); err != nil {
			return err
		}
	}
	events := w.job.Observer.Queue(q.Target.Vhost, q.Target.Name, q.TargetType())
	events.Emit(event.Event{Kind: event.QueueStarted, Messages: q.Remaining()})
	sink, err := w.openSink(stop, q)
	if err != nil {
		return mainError(stop, w.finishOpen(stop), reportEnd(stop, q, events, err))
	}
	s := &sender{queue: q, sink: sink, limit: w.limit, events: events, meter: events.Meter(event.Published)}
	s.tracker = &tracker{checkpoint: w.job.Checkpoint, queue: q, sink: sink, events: events}
	watchdog := &watchdog{tracker: s.tracker, alarms: w.alarms, log: events.Log(), stallTimeout: cmp.Or(w.job.StallTimeout, defaultStallTimeout)}
	s.brokerCtx, s.stopWatchdog = watchdog.start(stop)
	s.err = s.send(stop, t.feed)
	w.open = append(w.open, s)
	if s.err == nil && isSmall(q) && w.job.Work.ChannelsToSpare && len(w.open) < min(w.pacer.openQueues, w.queueSinks.maxChannels()) {
		return nil
	}
	return w.finishOpen(stop)
}

func isSmall(q *Result) bool {
	return !q.Start.ViaStreamProtocol && !q.OverAMQP10() && q.Messages <= smallQueueMessages && q.Bytes <= smallQueueBytes
}

// openSink records that the queue has begun, and then chooses its protocol.
func (w *worker) openSink(ctx context.Context, q *Result) (sink, error) {
	if err := w.job.CheckClaim(q.Target.Vhost); err != nil {
		return nil, err
	}
	if q.Progress.StartedAt.IsZero() {
		q.Progress.StartedAt = time.Now().UTC()
	}
	q.Progress.AllRecorded = false
	if err := w.job.Checkpoint.SaveQueue(ctx, q.Key(), q.Progress); err != nil {
		return nil, err
	}
	if q.Start.ViaStreamProtocol {
		return openStreamSink(ctx, w.job, q)
	}
	if len(w.open) > 0 {
		// Cancelling a request closes the connection, on which confirms are still due.
		ctx = w.open[0].brokerCtx
	}
	return w.queueSinks.open(ctx, q, len(w.open))
}

// finishOpen waits for all confirms first, since finishing a failed queue resets the connection.
func (w *worker) finishOpen(stop context.Context) (err error) {
	for _, s := range w.open {
		s.awaitConfirms(stop)
	}
	for _, s := range w.open {
		err = mainError(stop, err, reportEnd(stop, s.queue, s.events, s.finish()))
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
func reportEnd(stop context.Context, q *Result, events event.Queue, err error) error {
	if wait.EndedBy(stop, err) {
		q.Report.Error = "stopped before all messages were restored"
	} else if err != nil {
		q.Report.Error = err.Error()
		err = fmt.Errorf("restore queue %s: %w", q.Target, err)
	}
	events.Emit(event.Event{Kind: event.QueueFinished, Text: q.Report.Error})
	return err
}
