package safety

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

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
		return limit, fmt.Sprintf("With a limit of %d, a message that consumers keep failing on is tried up to %d more times before it is %s", limit, limit-q.DeliveryLimit, fate)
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
