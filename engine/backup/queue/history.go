package queue

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// history is what this run's reads of one queue have done to it.
type history struct {
	reads       int
	held        time.Duration
	republished int64
	effects     []reason.Reason
	// cutOff is what was known before a read whose connection was lost.
	cutOff *safety.Facts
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
	report(outcome.Rotated && !errors.Is(readErr, broker.ErrNotFound), reason.Reordered.Because(
		"a read ended before the end of the queue, so the order of the queue's messages may have changed"))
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
