package safety

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Verdict is whether and how a queue may be read.
type Verdict struct {
	// Refusal is nil if the queue may be read.
	Refusal *Refusal
	Method  Method
	// Override says why the user's strategy is not followed, if it is not.
	Override string
	// MemoryCost is about what the read adds to the broker's memory.
	MemoryCost int64
	// SpoolBytes is the room that must be set aside in the spool.
	SpoolBytes int64
}

// Refusal is why a queue is left unread.
type Refusal struct {
	Code reason.Code
	// Cause is a clause that can follow a colon, and Remedy is a sentence.
	Cause, Remedy string
	// command completes the remedy. Nothing follows it, so that it can be pasted.
	command string
	// forcible means that backup.force_queues overrides it.
	forcible bool
}

// Reason words the refusal for a backup.
func (r *Refusal) Reason() reason.Reason {
	if r.forcible && r.command == "" {
		return r.Code.Because("%s. %s. Or, to accept the risk, name the queue in backup.force_queues", r.Cause, r.Remedy)
	}
	return r.Code.Because("%s. %s%s", r.Cause, r.Remedy, r.command)
}

// Decide applies every rule. The first rule that fails gives the refusal.
func Decide(f Facts) Verdict {
	v := Verdict{MemoryCost: f.Version.HoldCost(f.Queue.Queue, f.State.Ready, f.MeanSize)}
	v.Method, v.Override = f.method()
	v.Refusal = cmp.Or(f.accessRefusal(), f.lockRefusal())
	if f.Forced || v.Refusal != nil {
		return v
	}
	v.SpoolBytes = f.spoolBytes()
	v.Refusal = cmp.Or(f.deliveryRefusal(), f.delayRefusal(), f.timeoutRefusal(), f.starvationRefusal(), f.spoolRefusal())
	if v.Refusal == nil && f.Headroom != nil && v.MemoryCost > f.Headroom.Free {
		v.Refusal = f.Headroom.Refusal(f.State.Ready, v.MemoryCost)
	}
	return v
}

// risk is a refusal that the user can override.
func risk(code reason.Code, remedy, causeFormat string, args ...any) *Refusal {
	return &Refusal{Code: code, Cause: fmt.Sprintf(causeFormat, args...), Remedy: remedy, forcible: true}
}

func (f Facts) accessRefusal() *Refusal {
	// A second consumer would get nothing, and basic.get is refused.
	if f.Queue.Type != config.Quorum || !f.Queue.SingleActiveConsumer || f.State.Consumers == 0 {
		return nil
	}
	return &Refusal{
		Code:   reason.SingleActiveConsumer,
		Cause:  "a quorum queue with a single active consumer delivers only to that consumer",
		Remedy: "Back up the queue while the application is detached",
	}
}

// lockRefusal lets a reader without the lock read only a classic queue with no
// consumers, by basic.get. On any other queue, two overlapping backups would each
// think that the application holds the messages that the other backup holds.
func (f Facts) lockRefusal() *Refusal {
	if f.NoLock == nil || f.Queue.Type == config.Classic && f.State.Consumers == 0 {
		return nil
	}
	return &Refusal{
		Code:   reason.NoLock,
		Cause:  fmt.Sprintf("another backup could be holding the queue's messages, because this job %v", f.NoLock),
		Remedy: grantRemedy + ", and leave room for one more queue under the vhost's max-queues limit",
	}
}

// delayRefusal finds a queue that would treat the read's return as a retry.
func (f Facts) delayRefusal() *Refusal {
	kind := f.Queue.DelayedRetry
	// A nack and a detach count as "returned", and a closed channel as "failed".
	returned := f.returnsByNack() || f.AMQP10
	unaffected := !f.Version.NewerThanTested() && (kind == "failed" && returned || kind == "returned" && !returned)
	if kind == "" || kind == "disabled" || unaffected || !f.MayDelay() {
		return nil
	}
	return risk(reason.DelayedRetry, `Set delayed-retry-type to "failed", and give the queue a delivery limit`,
		"the queue's delayed-retry-type is %q, so a read would delay every message, and newer messages would be delivered first", kind)
}

// timeoutRefusal finds a quorum queue whose read the broker would cut off, which rotates it.
func (f Facts) timeoutRefusal() *Refusal {
	const defaultTimeout, checkedEvery = 30 * time.Minute, time.Minute
	longest := cmp.Or(f.Queue.ConsumerTimeout, defaultTimeout)
	switch {
	case f.Version.TakesConsumerTimeout():
		longest = broker.ConsumerTimeout
	case !f.Version.NewerThanTested():
		longest = max(longest, checkedEvery)
	}
	if f.Queue.Type != config.Quorum || f.expectedHold() <= longest {
		return nil
	}
	return risk(reason.ConsumerTimeout, "Raise the queue's consumer-timeout",
		"reading the queue could take %v, but its consumer timeout would end the read after %v", f.expectedHold(), longest)
}

// ExplainDenial gives the remedy for a passive declare that the broker refused.
// Any other error is returned as it is.
func ExplainDenial(version broker.Version, err error) error {
	if !errors.Is(err, broker.ErrDenied) || !version.InspectNeedsConfigure() {
		return err
	}
	return reason.Denied.Because("%v. RabbitMQ %s gives a queue's depth only to a user with configure permission on the queue. "+
		"Grant that permission, or upgrade to the next patch release", err, version)
}
