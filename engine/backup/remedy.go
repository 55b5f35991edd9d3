package backup

import (
	"fmt"
	"regexp"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// limitRemedy says how to lift the delivery limit, which depends on where it is set.
func (v survey) limitRemedy() string {
	rules := v.queue.rules
	holds := func(limit int64, set bool) bool { return set && (limit >= 0 || !v.version.CanLiftDeliveryLimit()) }
	switch {
	case holds(rules.Queue.Arguments.Int("x-" + deliveryLimitKey)):
		return "move to a queue declared without the x-delivery-limit argument, which no policy can lift, " + orForce
	case holds(rules.Operator.Definition.Int(deliveryLimitKey)):
		return fmt.Sprintf("take %s out of operator policy %q for this queue, %s", deliveryLimitKey, rules.Operator.Name, orForce)
	default:
		return "lift the limit with: " + v.liftingPolicy()
	}
}

// liftingPolicy is a command that sets a policy on this queue alone. Only one
// policy applies to a queue, so it outranks the present one and repeats its keys.
func (v survey) liftingPolicy() string {
	present := v.queue.rules.Policy
	definition := present.Definition.Without(deliveryLimitKey)
	if v.version.CanLiftDeliveryLimit() {
		definition = definition.With(deliveryLimitKey, broker.NoDeliveryLimit)
	} else {
		// A policy may not be empty, and there is no value that means no limit.
		definition = definition.With(deliveryLimitKey, 1_000_000)
	}
	return fmt.Sprintf("rabbitmqctl set_policy --vhost %s --apply-to quorum_queues --priority %d %s %s %s",
		shellWord(v.queue.Vhost), present.Priority+1, shellWord("backup-"+v.queue.Name),
		shellWord("^"+regexp.QuoteMeta(v.queue.Name)+"$"), shellWord(definition.JSON()))
}

func shellWord(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
