package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// mostPolled is the most that applications are assumed to hold through basic.get.
// More, with no consumer, is a backup that runs without the lock.
const mostPolled = 100

// errOverEstimate ends a read of messages that are larger than was allowed for.
var errOverEstimate = errors.New("holding the queue's messages takes more of the broker's memory than is free")

// reading is one pass over a queue: into the spool while its messages are held,
// and into storage after.
type reading struct {
	permit

	queue        discover.Queue
	admission    *admission
	history      *history
	draft        *archive.Draft
	inspector    *inspector
	warnings     *capture.Warnings
	checkStorage func() error

	guard  *holdGuard
	writer *segment.Writer
	// stored belongs to the writer's goroutine until the writer has ended.
	stored []manifest.Segment
	counts safety.Counts
	// lastReturns is the delivery count of the latest message.
	lastReturns int64
	// bytes is the size of the bodies taken, and cost what a classic queue spends on holding them.
	taken, bytes, cost int64
	// short is why the read did not reach the queue's end, or zero.
	short   reason.Reason
	account capture.Account
	// missed were counted as ready, were not delivered, and are still in a classic queue.
	missed int64
	// position is set if nothing but this read happened to a quorum queue.
	position *manifest.Position
}

// run reads the queue if that is needed, and accounts for the messages that it did not get.
func (r *reading) run(ctx context.Context, conn *amqp091.Conn) error {
	r.account = capture.Account{Attached: r.facts.State.Consumers > 0, Unproven: r.room == nil && r.facts.zeroNeedsProof()}
	if r.unchanged != nil {
		r.taken, r.position = r.unchanged.MessageCount, r.unchanged.Position
	} else if r.room != nil {
		if err := r.take(ctx, conn); err != nil {
			return err
		}
	}
	r.account.Facts, r.account.Stats, r.account.Released = r.facts.Facts, r.facts.stats, time.Now()
	if missing := r.facts.State.Ready - r.taken; missing > 0 && r.short.Code == "" {
		if err := r.findMissing(ctx, conn, missing); err != nil {
			r.discard(ctx)
			return err
		}
	}
	return nil
}

// take holds, spools and releases the queue's messages, once the attempt is in the ledger.
func (r *reading) take(ctx context.Context, conn *amqp091.Conn) error {
	f, events := r.facts, r.queue.Events
	defer func() { r.room.release() }()
	r.admission.protocol.begin(f.countedBytes, f.State.Ready)
	if err := r.recordAttempt(ctx, conn); err != nil {
		return err
	}
	if r.verdict.Override != "" && f.State.Ready > 0 {
		events.Log().Info("overriding requeue_strategy", "asked", f.Strategy, "using", r.verdict.Method.Return, "because", r.verdict.Override)
	}
	events.Emit(event.Event{Kind: event.QueueStarted, Messages: f.State.Ready})
	r.counts = f.NewCounts()
	r.writer = r.draft.NewQueueWriter(ctx, r.queue.Vhost, r.queue.Name, segment.WriterOptions{
		OnStored: func(stored manifest.Segment) error {
			r.stored = append(r.stored, stored)
			capture.ReportStored(r.queue, stored)
			return nil
		},
	})

	watch := watchLog(ctx, r.admission.changes.client, f)
	r.guard = newHoldGuard(ctx, r.room.budget.gauge)
	r.guard.watch(f.Facts, r.room)
	meter := events.Meter(event.Read)
	outcome, err := hold.Read(ctx, conn, f.Queue.Queue, f.State, hold.Options{
		Method:       r.verdict.Method,
		GetsInFlight: r.inspector.settings.PrefetchCount,
		MeanSize:     f.MeanSize,
		Reserve:      func(cost int64) bool { return r.room.growIfSmall(cost) }, // Admit may replace the room.
		Displaced:    r.history.displacedIn(f.State),
		Abandon:      r.guard.abandoned.Done(),
		Admit:        func(found broker.QueueState) error { return r.decideAgain(ctx, conn, found) },
		OnBlocked: func(alarm string, blocked bool) {
			if blocked {
				events.Log().Warn("holding the queue until the broker's alarm clears. A message on its last delivery "+
					"must be published back, and stopping the job now would drop it", "alarm", alarm)
			}
		},
	}, func(d hold.Delivery) error {
		meter.Add(len(d.Body))
		return r.write(d)
	})
	meter.Flush()
	events.Emit(event.Event{Kind: event.Released, Duration: outcome.Held})
	raisedAlarm, readErr := r.guard.end(), err
	var token string
	if watch != nil && err == nil && !outcome.Unrotated {
		token = rand.Text()
	}
	if err = cmp.Or(r.recordOutcome(ctx, conn, token, err), err); err == nil && token != "" {
		r.position = watch.positionAfter(ctx, conn, outcome, r.taken, token)
	}
	again := outcome.Dropped == 0 && ctx.Err() == nil && r.needsAnotherRead(&outcome, err)
	if r.history.add(events.Log(), outcome, raisedAlarm, readErr); again {
		r.discard(ctx)
		return errReadAgain
	}
	return r.keepOrDiscard(ctx, err, outcome.Dropped > 0)
}

// needsAnotherRead reports whether the read, which ended with readErr, is to be repeated at once: over the
// other protocol, or to get the order that it has put right. outcome then has only the rotation that stays.
func (r *reading) needsAnotherRead(outcome *hold.Result, readErr error) bool {
	after, past, log := r.facts.Facts, r.history, r.queue.Events.Log()
	after.Usage = r.facts.recorded
	if r.admission.protocol.switchAfter(r.verdict.Method, after, readErr) {
		if readErr != nil {
			past.cutOff = &r.facts.Facts
		}
		if readErr != nil && !r.verdict.Method.AMQP10 && r.facts.State.Consumers == 0 {
			past.displaced, outcome.Rotated = outcome.Asked, false
		}
		log.Info("reading the queue again", "protocol", manifest.QueueProtocol(!r.verdict.Method.AMQP10), "cause", cmp.Or(readErr, r.admission.protocol.evidence()))
		return true
	}
	if past.displacedIn(r.facts.State) == 0 {
		return false
	}
	// A copy in the wrong order is better than none.
	again := readErr == nil && outcome.Unrotated && safety.Decide(after).Refusal == nil
	past.displaced, outcome.Rotated = 0, readErr != nil || outcome.Republished > 0 || outcome.Unrotated && !again
	return again
}

// write runs on the goroutine that reads the AMQP connection, and so does the writer's Append.
// The connection reads nothing meanwhile, so neither may wait for the broker or for storage.
func (r *reading) write(d hold.Delivery) error {
	r.counts.Add(d.Returns)
	r.lastReturns = d.Returns
	r.taken++
	r.bytes += int64(len(d.Body))
	r.guard.noteExpiration(d.Message)
	r.admission.protocol.observe(d)
	// Only a classic queue can be released before its end without harm.
	if f := r.facts; f.Queue.Type == config.Classic && !f.Forced {
		if r.cost += f.Version.HoldCost(f.Queue.Queue, 1, max(1, int64(len(d.Body)))); !r.room.growTo(r.cost) {
			return errOverEstimate
		}
	}
	return r.writer.Append(capture.QueueMessage(d.Message, time.Now().UnixMilli()))
}

// recordAttempt comes before a message is taken, because the job may be killed before the read ends.
func (r *reading) recordAttempt(ctx context.Context, conn *amqp091.Conn) error {
	f := r.facts
	if f.Queue.Type != config.Quorum || f.State.Ready == 0 {
		return nil
	}
	if err := r.checkStorage(); err != nil {
		return err
	}
	return f.saveUsage(ctx, conn, f.Attempted(f.turnover()))
}

// decideAgain is for a queue that was reported empty, and is not. Its first message is held.
func (r *reading) decideAgain(ctx context.Context, conn *amqp091.Conn, found broker.QueueState) error {
	f := r.facts
	f.State = found
	f.addStats(r.inspector.catalog.Stats(ctx, r.queue.Vhost, r.queue.Name))
	r.counts = f.NewCounts()
	r.counts.Add(r.lastReturns)
	if err := r.recordAttempt(ctx, conn); err != nil {
		return err
	}
	verdict := safety.Decide(f.Facts)
	if verdict.Refusal != nil {
		return verdict.Refusal.Reason()
	}
	room, err := r.admission.reserve(ctx, f, verdict, func() {})
	if err == nil {
		r.room.cancel()
		r.room = room
		r.guard.watch(f.Facts, room)
	}
	return err
}

// recordOutcome comes before the vhost's lock is freed, or it could overwrite the next
// backup's entry. A read that failed still shows the next read how much room to ask for.
func (r *reading) recordOutcome(ctx context.Context, conn *amqp091.Conn, token string, readErr error) error {
	f := r.facts
	if f.Queue.Type != config.Quorum {
		return nil
	}
	after := f.recorded
	if readErr == nil {
		after = f.Observed(r.counts, f.turnover())
	}
	if r.taken > 0 && after.HasReturned() {
		after.MeanSize = r.bytes / r.taken
	}
	if warning, due := f.UsageWarning(after); due && readErr == nil && r.taken > 0 {
		r.warnings.AddForecast(r.queue, warning)
	}
	if err := f.saveNote(ctx, conn, after, token); readErr == nil && !errors.Is(err, broker.ErrNotFound) {
		return err
	}
	return nil
}

// keepOrDiscard keeps what was read if it is a true beginning of the queue, or has the only copy of a message.
func (r *reading) keepOrDiscard(ctx context.Context, err error, onlyCopy bool) error {
	taken, depth := r.taken, r.facts.State.Ready
	switch {
	case err == nil:
	case errors.Is(err, hold.ErrAbandoned):
		why, _ := errors.AsType[reason.Reason](context.Cause(r.guard.abandoned))
		r.short = why.Code.Because("the queue was released after %d of %d messages, because %s", taken, depth, why.Text)
	case errors.Is(err, hold.ErrStalled):
		r.short = reason.Stalled.Because("the queue delivered only %d of %d messages. This happens when its leader changes, "+
			"or another consumer takes over. Take another backup", taken, depth)
	case errors.Is(err, broker.ErrHeldTooLong):
		r.short = reason.ConsumerTimeout.Because("the broker's consumer timeout ended the read after %d of %d messages. "+
			"Raise the queue's consumer-timeout", taken, depth)
	case errors.Is(err, hold.ErrOvertaken):
		r.short = reason.Overtaken.Because("new messages, which can have a higher priority, arrived as fast as they were read. The %d captured "+
			"may not include all %d that the queue had at the start. Back up the queue at a quieter time, or from nearer the broker", taken, depth)
	case onlyCopy:
		r.short = reason.Aborted.Because("the read ended after %d of %d messages: %v. Take another backup, and keep this one too", taken, depth, err)
	default:
		if errors.Is(err, errOverEstimate) {
			r.admission.measuredCost = r.cost/taken + 1
		} else if errors.Is(err, broker.ErrConnectionLost) {
			r.history.cutOff = &r.facts.Facts
			r.queue.Events.Log().Info("the read was cut off, and its messages return to the queue", "cause", err)
		}
		r.discard(ctx)
		return err
	}
	return nil
}

// findMissing looks for messages that were counted, and not delivered. They were
// purged, expired or consumed, or another client has them.
func (r *reading) findMissing(ctx context.Context, conn *amqp091.Conn, missing int64) error {
	state, err := conn.Depth(ctx, r.queue.Name)
	if err != nil || r.account.Attached {
		return err
	}
	if r.account.Attached = state.Consumers > 0; r.queue.Type == config.Quorum {
		return nil
	}
	totals, err := r.inspector.catalog.TotalsOf(ctx, r.queue.Vhost, r.queue.Name)
	if err == nil {
		r.missed = max(0, min(missing, *totals.Messages-r.taken-r.facts.held))
	}
	return err
}

func (r *reading) discard(ctx context.Context) {
	if r.writer != nil {
		r.writer.Abort()
		// No manifest will name these segments, so any that stay cost only space.
		_ = r.draft.Discard(ctx, r.stored)
	}
}

// store finishes the upload, with the messages back in their queue.
func (r *reading) store() (record capture.Record, err error) {
	protocol := manifest.QueueProtocol(r.facts.AMQP10)
	if r.writer != nil && r.taken > 0 {
		protocol, r.short = manifest.QueueProtocol(r.verdict.Method.AMQP10), cmp.Or(r.short, r.admission.protocol.shortfall(r.verdict.Method))
	}
	record.Queue = r.queue.NewEntry(manifest.Captured, r.short)
	record.Protocol, record.MessageCount, record.Position = protocol, r.taken, r.position
	if u := r.unchanged; u != nil {
		record.Segments, record.UnchangedSince, record.UnchangedAt = u.Segments, u.UnchangedSince, u.UnchangedAt
	}
	if r.short.Code != "" {
		record.Status = manifest.Truncated
	}
	if r.writer != nil {
		_, err = r.writer.Close()
		record.Segments = r.stored
	}
	if r.queue.Type == config.Quorum {
		record.Account = new(r.account)
		return record, err
	}
	// A classic queue gives exact totals when asked, so it needs no later reconciliation.
	cause, held := reason.Unaccounted, r.facts.held
	if r.facts.NoLock == nil && (r.account.Attached || held <= mostPolled && r.missed == 0) {
		cause = reason.WithConsumers
	}
	capture.RecordUnseen(&record.Queue, map[reason.Code]int64{cause: held + r.missed})
	return record, err
}

// history is what this run's reads of one queue have done to it.
type history struct {
	reads       int
	held        time.Duration
	republished int64
	effects     []reason.Reason
	// cutOff is what was known before a read whose connection was lost.
	cutOff *safety.Facts
	// displaced is the [hold.Options.Displaced] that no read has put right yet.
	displaced int64
}

func reordered() reason.Reason {
	return reason.Reordered.Because("a read ended before the end of the queue, so the order of the queue's messages may have changed")
}

// displacedIn is 0 once the application has consumers, which may have taken any of the messages.
func (h *history) displacedIn(state broker.QueueState) int64 {
	if state.Consumers > 0 {
		return 0
	}
	return h.displaced
}

// allEffects includes a rotation that was left for a read which did not happen.
func (h *history) allEffects() []reason.Reason {
	if h.displaced > 0 && !slices.Contains(h.effects, reordered()) {
		return append(h.effects, reordered())
	}
	return h.effects
}

// add keeps a read's effects for the manifest. It logs them too, because the job may yet fail.
func (h *history) add(log *slog.Logger, outcome hold.Result, raisedAlarm bool, readErr error) {
	report := func(happened bool, effect reason.Reason) {
		if happened && !slices.Contains(h.effects, effect) {
			h.effects = append(h.effects, effect)
			log.Warn(effect.Text)
		}
	}
	h.reads++
	h.held += outcome.Held
	h.republished += outcome.Republished
	report(outcome.Republished > 0, reason.Republished.Because(
		"%d messages were on their last delivery, so they were published back and are now at the end of the queue", outcome.Republished))
	report(outcome.Altered > 0, reason.Republished.Because(
		"%d of the messages published back lost their user_id, which only that user may publish. The backup has the originals", outcome.Altered))
	report(outcome.InDoubt > 0, reason.Republished.Because(
		"up to %d of the messages published back may be in the queue twice, because their confirms were lost", outcome.InDoubt))
	report(outcome.Dropped > 0, reason.MessagesDropped.Because(
		"%d messages were on their last delivery and could not be published back (%v), so the broker has dropped or dead-lettered them",
		outcome.Dropped, outcome.Failure))
	report(outcome.Rotated && !errors.Is(readErr, broker.ErrNotFound), reordered())
	report(raisedAlarm, reason.MemoryAlarm.Because(
		"the broker reached its memory alarm during the read. The alarm blocks every publisher until memory is freed"))
}

// awaitReturn waits for the broker to notice that a read's connection is gone.
// Until then the broker holds that read's messages, and the queue's count lacks them.
func (h *history) awaitReturn(ctx context.Context, conn *amqp091.Conn) error {
	if h.cutOff == nil {
		return nil
	}
	before, method := h.cutOff.State, safety.Decide(*h.cutOff).Method
	_, err := wait.Until(ctx, returnTimeout, capture.OutagePoll, func() (bool, error) {
		state, err := conn.Depth(ctx, h.cutOff.Queue.Name)
		// A consumer goes in the same step that returns its messages. With basic.get only the depth shows that.
		return state.Consumers <= before.Consumers && (!method.Get || state.Ready >= before.Ready), err
	})
	if err == nil {
		h.cutOff = nil
	}
	return err
}
