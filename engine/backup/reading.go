package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// errOverEstimate ends a read of messages that are larger than was allowed for.
const errOverEstimate = refusal("its messages take more of the broker's memory than there is room for; " +
	"raise vm_memory_high_watermark or backup.max_held_bytes, " + orForce)

// reading is one pass over a queue: into the spool while its messages are held,
// and into storage after.
type reading struct {
	capture *capture
	survey  survey

	writer *archive.QueueWriter
	// stored belongs to the writer's goroutine until the writer has ended.
	stored []archive.Segment
	counts counts
	// bytes is the size of the bodies taken, and cost what a classic queue spends on holding them.
	bytes, cost int64
	// shortBecause is why the queue's end was not reached, if it was not.
	shortBecause string
}

// take holds, spools and releases the queue's messages, once the attempt is in the ledger.
func (r *reading) take(ctx context.Context, conn *broker.Conn, room *reservation) error {
	c, v := r.capture, r.survey
	settings := c.job.Backup
	ledgered := v.recorded
	if v.reader.Limited && v.state.Ready > 0 {
		ledgered = v.attempted()
		if err := c.ledger.update(ctx, c.queue, v.recorded, ledgered); err != nil {
			return err
		}
	}
	if method, _ := v.version.Method(v.reader, v.state, settings.RequeueStrategy); method.Override != "" && v.state.Ready > 0 {
		c.queue.events.Log().Info("overriding requeue_strategy", "asked", settings.RequeueStrategy, "using", method.Return, "because", method.Override)
	}
	c.queue.events.Emit(event.Event{Kind: event.QueueStarted, Messages: v.state.Ready})
	r.counts.ours = v.wear.Returns
	r.writer = c.draft.NewQueueWriter(ctx, c.queue.Vhost, c.queue.Name, archive.QueueOptions{
		OnStored: func(segment archive.Segment) error {
			r.stored = append(r.stored, segment)
			c.queue.events.Emit(event.Event{Kind: event.SegmentStored, Messages: segment.RecordCount, Bytes: segment.SizeBytes})
			return nil
		},
	})

	// The guard outlasts an interrupt, as a quorum queue's read does.
	guarded, endGuard := context.WithCancel(context.WithoutCancel(ctx))
	defer endGuard()
	meter := c.queue.events.Meter(event.Read)
	c.reads++
	outcome, err := conn.ReadQueue(ctx, v.reader, v.state, broker.ReadOptions{
		Strategy:     settings.RequeueStrategy,
		GetsInFlight: settings.PrefetchCount,
		MeanSize:     v.stats.MeanSize(),
		Abandon:      room.guard(guarded),
		OnBlocked: func(reason string, blocked bool) {
			if blocked {
				c.queue.events.Log().Warn("holding the queue until the broker's alarm clears: a message on its last delivery "+
					"must be published back, and stopping now would drop it", "alarm", reason)
			}
		},
	}, func(d broker.Delivery) error {
		meter.Add(len(d.Body))
		return r.spool(d, room)
	})
	meter.Flush()
	c.held += outcome.Held
	c.queue.events.Emit(event.Event{Kind: event.Released, Duration: outcome.Held})
	c.reportRescue(outcome.Rescue)
	if err == nil {
		err = r.recordWear(ctx, ledgered)
	}
	return r.conclude(ctx, err)
}

func (r *reading) spool(d broker.Delivery, room *reservation) error {
	r.counts.add(d.Returns)
	r.bytes += int64(len(d.Body))
	// Only a classic queue can be let go of part way without harm.
	if v := &r.survey; v.queue.Type == config.Classic && !v.forced {
		if r.cost += v.version.HoldCost(v.reader, 1, max(1, int64(len(d.Body)))); !room.cover(r.cost) {
			return errOverEstimate
		}
		if v.state.Consumers > 0 {
			if err := v.expirationObjection(d.Message); err != nil {
				return err
			}
		}
	}
	return r.writer.Append(&archive.Record{
		Kind:       archive.QueueRecord,
		CapturedAt: time.Now().UnixMilli(),
		Exchange:   d.Exchange,
		RoutingKey: d.RoutingKey,
		Properties: d.Properties,
		Body:       d.Body,
	})
}

// recordWear comes before the vhost is left, or it could overwrite the next backup's entry.
func (r *reading) recordWear(ctx context.Context, ledgered wear) error {
	c, v := r.capture, r.survey
	if !v.reader.Limited {
		return nil
	}
	after := v.observed(r.counts)
	if warning, due := v.wearWarning(after); due && r.counts.seen > 0 {
		c.warnAbout(c.queue, warning)
	}
	return c.ledger.update(ctx, c.queue, ledgered, after)
}

// conclude keeps what was read if it is a true beginning of the queue, and else drops it.
func (r *reading) conclude(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, broker.ErrAbandoned):
		r.shortBecause = fmt.Sprintf("it was released after %d of %d messages, because the broker came near its memory alarm; "+
			"raise vm_memory_high_watermark or let the queue drain", r.counts.seen, r.survey.state.Ready)
		return nil
	case errors.Is(err, broker.ErrStalled):
		r.shortBecause = fmt.Sprintf("it delivered only %d of %d messages, as when its leader changes or another consumer takes it over; "+
			"take another backup", r.counts.seen, r.survey.state.Ready)
		return nil
	case errors.Is(err, broker.ErrHeldTooLong):
		r.shortBecause = fmt.Sprintf("the broker's consumer timeout ended the read after %d of %d messages; "+
			"raise the queue's consumer-timeout", r.counts.seen, r.survey.state.Ready)
		return nil
	case errors.Is(err, errOverEstimate):
		r.capture.measuredCost = r.cost/r.counts.seen + 1
	case errors.Is(err, broker.ErrConnectionLost):
		r.capture.cutOff = &r.survey.state
		r.capture.queue.events.Log().Info("the read was cut off; its messages return to the queue", "cause", err)
	}
	r.writer.Abort()
	// No manifest will name them, so any that stay cost only space.
	_ = r.capture.draft.Discard(ctx, r.stored)
	return err
}

// store finishes the upload, with the messages back in their queue.
func (r *reading) store() (entry archive.Queue, err error) {
	c, v := r.capture, r.survey
	entry = c.queue.entry(archive.Captured, reason.Reason{Text: r.shortBecause})
	entry.Protocol, entry.UnseenMessages, entry.MessageCount = archive.OverAMQP, v.unseen(), r.counts.seen
	if r.shortBecause != "" {
		entry.Status = archive.Truncated
	}
	if r.writer != nil {
		entry.Segments, err = r.writer.Close()
	}
	return entry, err
}

func (c *capture) reportRescue(rescue broker.Rescue) {
	c.republished += rescue.Republished
	if rescue.Republished > 0 {
		c.warnAbout(c.queue, fmt.Sprintf("%d messages were on their last delivery, so they were published back and are now at the queue's tail", rescue.Republished))
	}
	if rescue.Altered > 0 {
		c.warnAbout(c.queue, fmt.Sprintf("%d of the messages published back lost their user_id, routing key or CC header, "+
			"which this user may not publish; the backup has the originals", rescue.Altered))
	}
	if rescue.Dropped > 0 {
		c.warnAbout(c.queue, fmt.Sprintf("%d messages were on their last delivery and could not be published back (%v), so the broker has dropped "+
			"or dead-lettered them; this backup has them if it finishes; give the user write permission", rescue.Dropped, rescue.Failure))
	}
}
