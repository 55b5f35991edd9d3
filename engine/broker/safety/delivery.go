package safety

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// minDeliveryLimit is the smallest limit that leaves the application a delivery after a read.
const minDeliveryLimit = 2

const grantRemedy = `Give the user configure, write and read permission on ^rabbitmq-backup\. and write permission on the quorum queues`

// limit is the count at which a message is on its last delivery.
func (f Facts) limit() int64 {
	if !f.Queue.Limited {
		return math.MaxInt64
	}
	return f.Queue.DeliveryLimit
}

// allowance is how many returns backups may cause.
func (f Facts) allowance() int64 { return f.limit() / 2 }

func (f Facts) deliveryRefusal() *Refusal {
	limit := f.Queue.DeliveryLimit
	switch {
	case f.Queue.Type == config.Quorum && f.Queue.LimitDoubt != "":
		return risk(reason.LimitUnknown, "Fix that, and run the job again", "the queue's delivery limit is unknown, because %s", f.Queue.LimitDoubt)
	case !f.Queue.Limited:
		return nil
	case limit < 0:
		return f.limitRisk(reason.LimitTooLow, "",
			"RabbitMQ %s takes a delivery limit of %d literally, and one read would drop every message", f.Version, limit)
	case limit < minDeliveryLimit:
		return f.limitRisk(reason.LimitTooLow, "", "the queue's delivery limit is %d, and a read can use one delivery of every message", limit)
	case f.NoRescue != nil:
		return risk(reason.NoRescue, grantRemedy,
			"a read would drop any message that is on its last delivery, because this user may not publish the message back to the queue (%v)", f.NoRescue)
	case f.Alarm:
		return risk(reason.NoRescue, "Wait for the alarm to clear",
			"an alarm blocks publishers, so a message found on its last delivery could not be published back to the queue")
	case f.Usage.Returns >= limit:
		return f.limitRisk(reason.LimitHalfUsed, "", "the queue's first %d messages have been returned %d times, so under its delivery limit of %d "+
			"one more return, by any client, removes them", f.Usage.Messages, f.Usage.Returns, limit)
	case f.Usage.Returns >= f.allowance():
		return f.limitRisk(reason.LimitHalfUsed, "Wait until those messages are consumed, or raise the limit. ",
			"the queue's first %d messages have been returned %d times, and backups use at most half of its delivery limit of %d", f.Usage.Messages, f.Usage.Returns, limit)
	default:
		return nil
	}
}

// limitRisk is a refusal whose remedy is a higher limit. alternative, if set, is another remedy that goes first.
func (f Facts) limitRisk(code reason.Code, alternative, causeFormat string, args ...any) *Refusal {
	remedy, command := f.limitRemedy()
	refusal := risk(code, alternative+remedy, causeFormat, args...)
	refusal.command = command
	return refusal
}

// UsageWarning warns that the queue will be refused later, given the usage after a read.
func (f Facts) UsageWarning(after Usage) (string, bool) {
	// Any read makes one return. A second return shows that messages stay from one backup to the next.
	if after.Returns == 1 && f.allowance()-after.Returns > 1 {
		return "", false
	}
	return f.UsageForecast(after)
}

// UsageForecast says when the queue will be refused if its messages stay, however far off that is.
func (f Facts) UsageForecast(after Usage) (string, bool) {
	if f.Forced || !f.ReturnCounts() || after.Returns == 0 {
		return "", false
	}
	left := f.allowance() - after.Returns
	remedy, command := f.limitRemedy()
	when := "the next time that it needs a read"
	if left > 0 {
		when = "after " + terminal.Count(left, "more read")
	}
	return fmt.Sprintf("each read uses one of the %d deliveries that the queue allows a message. "+
		"Unless its messages are consumed, the queue will be left unread %s. %s", f.Queue.DeliveryLimit, when, remedy+command), true
}

const deliveryLimitKey = "delivery-limit"

// limitRemedy says how to make room under the delivery limit, and what else that changes.
func (f Facts) limitRemedy() (remedy, command string) {
	limit, effect := f.betterLimit()
	const keepIt = ". Keep the new limit until the present messages are gone, because every return still counts"
	switch source := f.Queue.LimitSource; {
	case source.Argument:
		return "Move the messages to a queue with a higher x-delivery-limit argument, because no policy can raise that argument. " + effect, ""
	case source.OperatorPolicy != "":
		return fmt.Sprintf("Set %s to %d in operator policy %q, which changes every queue under that policy. %s%s", deliveryLimitKey, limit, source.OperatorPolicy, effect, keepIt), ""
	case source.Policy.Name != "" && source.Policy.Name != f.policyName():
		effect += fmt.Sprintf(", and later changes to policy %q no longer reach the queue", source.Policy.Name)
	}
	return "Change the limit with the command at the end. " + effect + keepIt + ". Run: ", f.policyCommand(limit)
}

// betterLimit lifts the limit only on a queue that shows no sign of relying on it
// to get rid of messages that keep failing.
func (f Facts) betterLimit() (limit int64, effect string) {
	// A policy may not be empty, and before 4.0 no value means no limit.
	const asGoodAsNone, leastUseful = 1_000_000, 10
	const keepsForEver = "With no limit, a message that consumers keep failing on is never removed"
	q := f.Queue
	chosen := q.LimitSource.Argument || q.LimitSource.OperatorPolicy != ""
	switch reliedOn := q.DeliveryLimit >= 0 && (chosen || q.DeadLetters || f.State.Consumers > 0); {
	case reliedOn:
		limit = max(2*q.DeliveryLimit, 2*f.Usage.Returns+2, leastUseful)
		fate := "dropped"
		if q.DeadLetters {
			fate = "dead-lettered"
		}
		return limit, fmt.Sprintf("With the new limit, %d, a message that consumers keep failing on is tried up to %d more times before it is %s", limit, limit-q.DeliveryLimit, fate)
	case f.Version.CanLiftDeliveryLimit():
		return broker.NoDeliveryLimit, keepsForEver
	default:
		return asGoodAsNone, keepsForEver
	}
}

func (f Facts) policyName() string { return "backup-" + f.Queue.Name }

// policyCommand sets a policy on this queue alone. Only one policy applies to a
// queue, so it outranks the present policy and repeats its keys.
func (f Facts) policyCommand(limit int64) string {
	present := f.Queue.LimitSource.Policy
	definition := map[string]any{}
	maps.Copy(definition, present.Definition)
	definition[deliveryLimitKey] = limit
	encoded, _ := json.Marshal(definition) // It was decoded from JSON.
	return fmt.Sprintf("rabbitmqctl set_policy --vhost=%s --apply-to queues --priority %d %s %s %s",
		terminal.Quote(f.Queue.Vhost), present.Priority+1, terminal.Quote(f.policyName()),
		terminal.Quote("^"+regexp.QuoteMeta(f.Queue.Name)+"$"), terminal.Quote(string(encoded)))
}
