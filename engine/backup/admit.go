package backup

import (
	"cmp"
	"context"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// admit decides on the queue, and waits for the room that reading it takes. It
// returns no reservation for an empty queue that needs no reading.
func (c *capture) admit(ctx context.Context, conn *amqp091.Conn) (survey, *reservation, error) {
	for {
		v, err := c.surveyAlone(ctx, conn)
		if err != nil {
			return v, nil, err
		}
		verdict := safety.Decide(v.Facts)
		switch {
		case v.isEmpty() && (verdict.Refusal != nil || !v.zeroNeedsProof()):
			return v, nil, c.recordUsage(ctx, conn, &v, v.Usage)
		case verdict.Refusal != nil:
			return v, nil, cmp.Or[error](c.recordUsage(ctx, conn, &v, v.Usage), verdict.Refusal.Reason())
		}
		waited := false
		room, err := c.reserve(ctx, v, verdict, func() {
			waited = true
			c.queue.events.Log().Info("waiting for room in the broker's memory or the spool")
		})
		if err != nil || !waited {
			return v, room, err
		}
		// The queue may have changed meanwhile, so decide again now that there is room.
		room.cancel()
	}
}

// reserve sets aside what the verdict asks for. A measured cost per message, from
// a read that ran over, raises its estimate.
func (c *capture) reserve(ctx context.Context, v survey, verdict safety.Verdict, onWait func()) (*reservation, error) {
	if err := c.spoolShare.resize(ctx, verdict.SpoolBytes, onWait); err != nil {
		return nil, err
	}
	if v.Forced || v.State.Ready == 0 {
		return c.memory.force(verdict.MemoryCost), nil
	}
	return c.memory.reserve(ctx, v.State.Ready, max(verdict.MemoryCost, v.State.Ready*c.measuredCost), onWait)
}

// surveyAlone surveys the queue as it is now, once no other backup holds its messages.
func (c *capture) surveyAlone(ctx context.Context, conn *amqp091.Conn) (v survey, err error) {
	announce := sync.OnceFunc(func() { c.queue.events.Log().Info("waiting for another backup to release the queue") })
	var rivalSeen time.Time
	for start, first := time.Now(), true; time.Since(start) < returnPatience; first = false {
		if c.queue, err = c.catalogue.refresh(ctx, conn, c.queue); err != nil {
			return v, err
		}
		if v, err = c.survey(ctx, conn, c.queue, c.access); err != nil {
			return v, err
		}
		switch {
		case v.heldByAnotherBackup():
			rivalSeen = time.Now()
			announce()
		case first && v.held > 0 && v.State.Consumers == 0:
			// A backup without the lock has no consumer. A small queue's is over in a moment.
		case v.State.Consumers > len(v.stats.Consumers) && (time.Since(rivalSeen) < management.QuorumTick || first && v.stats.Messages != nil):
			// A reader leaves the metrics a moment before the queue takes its messages back. One
			// on a lost node stays in the queue's count after that, so the wait is bounded.
		default:
			return v, nil
		}
		if err := wait.For(ctx, outagePoll); err != nil {
			return v, err
		}
	}
	return v, reason.HeldByBackup.Because("another backup is holding its messages; take this one when that has ended")
}

// recordUsage writes the ledger, unless it has that already.
func (c *capture) recordUsage(ctx context.Context, conn *amqp091.Conn, v *survey, usage safety.Usage) error {
	if !v.hasLedger() || usage == v.recorded {
		return nil
	}
	err := c.access.ledger.save(ctx, conn, c.queue.Name, usage)
	if err == nil {
		v.recorded = usage
	}
	return err
}
