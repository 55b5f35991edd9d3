package backup

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// errOverEstimate ends a read of messages that are larger than was allowed for.
var errOverEstimate = errors.New("its messages take more of the broker's memory than there is room for")

// reading is one pass over a queue: into the spool while its messages are held,
// and into storage after.
type reading struct {
	capture *capture
	survey  survey
	// room is nil if the queue was empty, and not read.
	room  *reservation
	guard *holdGuard

	writer *segment.Writer
	// stored belongs to the writer's goroutine until the writer has ended.
	stored []manifest.Segment
	counts safety.Counts
	// lastReturns is the delivery count of the latest message.
	lastReturns int64
	// bytes is the size of the bodies taken, and cost what a classic queue spends on holding them.
	taken, bytes, cost int64
	// short is why the queue's end was not reached, if it was not.
	short reason.Reason
}

// take holds, spools and releases the queue's messages, once the attempt is in the ledger.
func (r *reading) take(ctx context.Context, conn *amqp091.Conn) error {
	c, v := r.capture, &r.survey
	defer func() { r.room.release() }()
	if err := r.recordAttempt(ctx, conn); err != nil {
		return err
	}
	verdict := safety.Decide(v.Facts)
	if verdict.Override != "" && v.State.Ready > 0 {
		c.queue.events.Log().Info("overriding requeue_strategy", "asked", v.Strategy, "using", verdict.Method.Return, "because", verdict.Override)
	}
	c.queue.events.Emit(event.Event{Kind: event.QueueStarted, Messages: v.State.Ready})
	r.counts = v.NewCounts()
	r.writer = c.draft.NewQueueWriter(ctx, c.queue.Vhost, c.queue.Name, segment.WriterOptions{
		OnStored: func(segment manifest.Segment) error {
			r.stored = append(r.stored, segment)
			c.queue.events.Emit(event.Event{Kind: event.SegmentStored, Messages: segment.RecordCount, Bytes: segment.SizeBytes})
			return nil
		},
	})

	r.guard = newHoldGuard(ctx, c.memory.gauge)
	r.guard.watch(v.Facts, r.room)
	meter := c.queue.events.Meter(event.Read)
	c.reads++
	outcome, err := hold.Read(ctx, conn, v.Queue.Queue, v.State, hold.Options{
		Method:       verdict.Method,
		GetsInFlight: c.job.Backup.PrefetchCount,
		MeanSize:     v.MeanSize,
		Abandon:      r.guard.abandoned.Done(),
		Admit:        func(found broker.QueueState) error { return r.decideAgain(ctx, conn, found) },
		OnBlocked:    r.reportBlocked,
	}, func(d hold.Delivery) error {
		meter.Add(len(d.Body))
		return r.spool(d)
	})
	meter.Flush()
	c.held += outcome.Held
	c.queue.events.Emit(event.Event{Kind: event.Released, Duration: outcome.Held})
	c.reportEffects(outcome, r.guard.end(), err)
	return r.conclude(ctx, cmp.Or(r.recordOutcome(ctx, conn, err), err), outcome.Dropped > 0)
}

// recordAttempt comes before a message is taken, as the job may not live to see the end.
func (r *reading) recordAttempt(ctx context.Context, conn *amqp091.Conn) error {
	c, v := r.capture, &r.survey
	if v.Queue.Type != config.Quorum || v.State.Ready == 0 {
		return nil
	}
	if err := c.storageIsWritable(); err != nil {
		return err
	}
	return c.recordUsage(ctx, conn, v, v.Attempted(v.turnover()))
}

// decideAgain is for a queue that was reported empty, and is not. Its first message is held.
func (r *reading) decideAgain(ctx context.Context, conn *amqp091.Conn, found broker.QueueState) error {
	c, v := r.capture, &r.survey
	v.State = found
	v.addStats(c.statsOf(ctx, c.queue))
	r.counts = v.NewCounts()
	r.counts.Add(r.lastReturns)
	if err := r.recordAttempt(ctx, conn); err != nil {
		return err
	}
	verdict := safety.Decide(v.Facts)
	if verdict.Refusal != nil {
		return verdict.Refusal.Reason()
	}
	room, err := c.reserve(ctx, *v, verdict, func() {})
	if err == nil {
		r.room.cancel()
		r.room = room
		r.guard.watch(v.Facts, room)
	}
	return err
}

func (r *reading) spool(d hold.Delivery) error {
	r.counts.Add(d.Returns)
	r.lastReturns = d.Returns
	r.taken++
	r.bytes += int64(len(d.Body))
	r.guard.noteExpiration(d.Message)
	// Only a classic queue can be let go of part way without harm.
	if v := &r.survey; v.Queue.Type == config.Classic && !v.Forced {
		if r.cost += v.Version.HoldCost(v.Queue.Queue, 1, max(1, int64(len(d.Body)))); !r.room.cover(r.cost) {
			return errOverEstimate
		}
	}
	return r.writer.Append(&message.Message{
		Kind:       message.FromQueue,
		CapturedAt: time.Now().UnixMilli(),
		Exchange:   d.Exchange,
		RoutingKey: d.RoutingKey,
		Properties: d.Properties,
		Body:       d.Body,
	})
}

func (r *reading) reportBlocked(alarm string, blocked bool) {
	if blocked {
		r.capture.queue.events.Log().Warn("holding the queue until the broker's alarm clears: a message on its last delivery "+
			"must be published back, and stopping now would drop it", "alarm", alarm)
	}
}

// recordOutcome comes before the vhost is left, or it could overwrite the next
// backup's entry. A read that failed still shows the next how much room to ask for.
func (r *reading) recordOutcome(ctx context.Context, conn *amqp091.Conn, readErr error) error {
	c, v := r.capture, &r.survey
	if v.Queue.Type != config.Quorum {
		return nil
	}
	after := v.recorded
	if readErr == nil {
		after = v.Observed(r.counts, v.turnover())
	}
	if r.taken > 0 && after.Returns > 0 {
		after.MeanSize = r.bytes / r.taken
	}
	if warning, due := v.UsageWarning(after); due && readErr == nil && r.taken > 0 {
		c.warnAbout(c.queue, warning)
	}
	if err := c.recordUsage(ctx, conn, v, after); readErr == nil && !errors.Is(err, broker.ErrNotFound) {
		return err
	}
	return nil
}

// conclude keeps what was read if it is a true beginning of the queue, or the only
// copy of a message. Otherwise it drops it.
func (r *reading) conclude(ctx context.Context, err error, onlyCopy bool) error {
	if r.short = r.explain(err); r.short.Code != "" || err == nil {
		return nil
	}
	switch {
	case onlyCopy:
		r.short = reason.Aborted.Because("the read ended after %d of %d messages: %v", r.taken, r.survey.State.Ready, err)
		return nil
	case errors.Is(err, errOverEstimate):
		r.capture.measuredCost = r.cost/r.taken + 1
	case errors.Is(err, broker.ErrConnectionLost):
		r.capture.cutOff = &r.survey
		r.capture.queue.events.Log().Info("the read was cut off; its messages return to the queue", "cause", err)
	}
	r.discard(ctx)
	return err
}

// explain gives the reason for a read that ended early, and the zero Reason for any other.
func (r *reading) explain(err error) reason.Reason {
	taken, depth := r.taken, r.survey.State.Ready
	switch {
	case errors.Is(err, hold.ErrAbandoned):
		why := r.guard.cause()
		return why.Code.Because("it was released after %d of %d messages, because %s", taken, depth, why.Text)
	case errors.Is(err, hold.ErrStalled):
		return reason.Stalled.Because("it delivered only %d of %d messages, as when its leader changes or another consumer takes it over; "+
			"take another backup", taken, depth)
	case errors.Is(err, broker.ErrHeldTooLong):
		return reason.ConsumerTimeout.Because("the broker's consumer timeout ended the read after %d of %d messages; "+
			"raise the queue's consumer-timeout", taken, depth)
	case errors.Is(err, hold.ErrOvertaken):
		return reason.Overtaken.Because("new messages, which can have a higher priority, arrived as fast as they were read, so the %d captured "+
			"may not include all %d that it had at the start; back it up at a quieter time, or from nearer the broker", taken, depth)
	default:
		return reason.Reason{}
	}
}

func (r *reading) discard(ctx context.Context) {
	if r.writer != nil {
		r.writer.Abort()
		// No manifest will name them, so any that stay cost only space.
		_ = r.capture.draft.Discard(ctx, r.stored)
	}
}

// store finishes the upload, with the messages back in their queue.
func (r *reading) store() (entry manifest.Queue, err error) {
	entry = r.capture.queue.entry(manifest.Captured, r.short)
	entry.Protocol, entry.MessageCount = manifest.OverAMQP, r.taken
	if r.short.Code != "" {
		entry.Status = manifest.Truncated
	}
	if r.writer != nil {
		entry.Segments, err = r.writer.Close()
	}
	return entry, err
}
