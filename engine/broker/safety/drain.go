package safety

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// DecideDrain says whether and how a queue's messages may be removed. A drain returns messages only
// if it is cut off, so of the rules for a read it keeps those that make that harmless. attempts counts
// the times that it has been cut off without storing anything, and Usage must count its returns too.
func DecideDrain(f Facts, attempts int64) Verdict {
	// Losing its last consumer deletes an auto-delete queue, with its bindings and any newer message.
	v := Verdict{Method: Method{Get: f.Queue.AutoDelete && f.Queue.Type == config.Classic, OvertakesFrom: f.overtakesFrom()}}
	if f.Queue.SingleActiveConsumer && f.State.Consumers > 0 {
		v.Refusal = &Refusal{
			Code:   reason.SingleActiveConsumer,
			Cause:  "the queue has a single active consumer, which is meant to get every message",
			Remedy: "Drain the queue while the application is detached",
		}
	}
	v.Method.AMQP10 = f.AMQP10 && !v.Method.Get
	if v.Refusal = cmp.Or(v.Refusal, f.lockRefusal(), f.conversionRefusal(v.Method)); v.Refusal == nil && !f.Forced {
		v.Refusal = f.drainLimitRefusal(attempts)
	}
	return v
}

func (f Facts) conversionRefusal(m Method) *Refusal {
	if !f.AMQP10 || m.AMQP10 {
		return nil
	}
	return &Refusal{
		Code:   reason.QueueConverted,
		Cause:  "the queue gets AMQP 1.0 messages, but it is auto-delete, so only AMQP 0-9-1 can drain it. Their only copy would lack their subject, footer and some types",
		Remedy: "Move the messages to a queue that is not auto-delete",
	}
}

func (f Facts) drainLimitRefusal(attempts int64) *Refusal {
	const dropped = "so the broker would drop the messages in flight if the drain were cut off"
	switch limit := f.Queue.DeliveryLimit; {
	case !f.Queue.Limited:
		return nil
	case limit < 1:
		return f.limitRisk(reason.LimitTooLow, "", "the queue's delivery limit is %d, "+dropped, limit)
	case f.Usage.Returns >= limit:
		return f.limitRisk(reason.LimitHalfUsed, "", "some messages may have used all %d returns that the queue's delivery limit allows, "+dropped, limit)
	case attempts >= max(minDeliveryLimit, f.allowance()):
		return f.limitRisk(reason.LimitHalfUsed, "Fix what stopped those runs. ",
			"the drain has been cut off %d times before it stored anything, and backups use at most half of the queue's delivery limit of %d", attempts, limit)
	default:
		return nil
	}
}
