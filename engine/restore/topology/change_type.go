package topology

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// lacks reports whether a type of queue has no such setting, as a policy key or as an argument without its "x-".
func lacks(queueType config.QueueType, key string) bool {
	if queueType == config.Quorum {
		return slices.Contains(refusedArguments[queueType], key) || isMirroring(key)
	}
	return slices.Contains(refusedArguments[queueType], key) || strings.HasSuffix(key, "target-group-size") ||
		// A classic queue has a consumer timeout until 4.3, where the fitter removes it.
		reservedArguments[key] == config.Quorum && key != "consumer-timeout"
}

// retype adapts a queue to its new type on any target, and describes each difference.
// It leaves the arguments that the user named. [queueChange.losses] says which removals matter.
func (c *queueChange) retype() []string {
	q := &c.to
	details := []string{fmt.Sprintf("made a %s queue", q.Type)}
	q.Arguments = q.Arguments.With(config.QueueTypeArgument, string(q.Type))
	if q.Type == config.Quorum {
		if !q.Durable || q.AutoDelete {
			q.Durable, q.AutoDelete = true, false
			details = append(details, "made durable and not auto-delete, as every quorum queue is")
		}
		if from, to := "x-"+masterLocator, "x-"+leaderLocator; q.Arguments.Has(from) && !c.names(masterLocator) {
			q.Arguments = renameLocator(q.Arguments, from, to, "balanced")
			details = append(details, fmt.Sprintf("replaced %s with %s", from, to))
		}
		if !c.names(deliveryLimit) {
			q.Arguments = q.Arguments.With("x-"+deliveryLimit, json.Number("-1"))
			details = append(details, "set x-delivery-limit to -1, so that a message is still redelivered without limit")
		}
	}
	if removed := q.Arguments.KeysWhere(func(name string) bool {
		key, isSetting := strings.CutPrefix(name, "x-")
		return isSetting && lacks(q.Type, key) && !c.names(key)
	}); len(removed) > 0 {
		q.Arguments = q.Arguments.Without(removed...)
		details = append(details, fmt.Sprintf("removed %q, which a %s queue does not have", removed, q.Type))
	}
	return details
}

// A loss is behaviour that a queue cannot keep with its new type.
type loss struct {
	// key is the setting that the user must name, with value, to go on.
	key, value string
	cause      string
}

// losses compares a queue's rules under its old and new types. It leaves out what the user has decided.
// fromBefore4 means that the backup is of RabbitMQ 3, where no quorum queue has a delivery limit by default.
func (c queueChange) losses(was, now definitions.Rules, version broker.Version, fromBefore4 bool) []loss {
	var losses []loss
	switch {
	case c.retypes() && c.to.Type == config.Quorum:
		losses = lossesAsQuorum(was, version)
	case c.retypes():
		losses = lossesAsClassic(was, fromBefore4)
	}
	_, byCount := now.Bound("max-length")
	_, bySize := now.Bound("max-length-bytes")
	if old := overflowOf(was); c.retypes() && (byCount || bySize) && old != overflowOf(now) {
		losses = append(losses, loss{"overflow", fmt.Sprintf("%q", strings.TrimSuffix(old, "-dlx")),
			fmt.Sprintf("its overflow is %s, and as a %s queue it would be %s", old, c.to.Type, overflowOf(now))})
	}
	losses = slices.DeleteFunc(losses, func(l loss) bool { return c.names(l.key) })
	if c.to.Type == config.Quorum && c.named["x-overflow"] == "reject-publish-dlx" {
		losses = append(losses, loss{"overflow", `"reject-publish"`, "a quorum queue takes reject-publish-dlx for drop-head, and would drop its oldest messages"})
	}
	return losses
}

func overflowOf(rules definitions.Rules) string {
	if rules.DropsHead() {
		return "drop-head"
	}
	overflow, _ := rules.Setting("overflow")
	return overflow
}

func lossesAsQuorum(was definitions.Rules, version broker.Version) (losses []loss) {
	if was.Queue.AutoDelete {
		losses = append(losses, loss{"expires", "null",
			"it is auto-delete, which a quorum queue cannot be. It would stay after its last consumer has gone, unless x-expires gives it a time"})
	}
	if levels, _ := was.Queue.Arguments.Int("x-max-priority"); levels > 0 {
		instead := "ignores priorities"
		if version.AtLeast(4, 3) {
			instead = "always has priorities 0 to 31, and gives a message without one priority 4, not 0"
		} else if version.AtLeast(4, 0) {
			instead = "has two levels, 0 to 4 and above 4, and delivers one low message for every two high ones"
		}
		losses = append(losses, loss{"max-priority", "null",
			fmt.Sprintf("it delivers strictly by priorities 0 to %d. On RabbitMQ %s a quorum queue %s", levels, version, instead)})
	}
	return losses
}

func lossesAsClassic(was definitions.Rules, fromBefore4 bool) (losses []loss) {
	if limit, isSet := was.Limit(deliveryLimit); isSet && limit >= 0 || !isSet && !fromBefore4 {
		losses = append(losses, loss{deliveryLimit, "null",
			"it has a delivery limit, and a classic queue has none: a message that always fails would be redelivered for ever"})
	}
	queue := was.Reader(broker.Version{})
	if queue.KeepsDeadLetters && queue.DeadLetters {
		losses = append(losses, loss{"dead-letter-strategy", "null", "it dead-letters at least once, and a classic queue at most once"})
	}
	if cmp.Or(queue.DelayedRetry, "disabled") != "disabled" {
		losses = append(losses, loss{"delayed-retry-type", "null", "it delays retries, and a classic queue redelivers at once"})
	}
	return losses
}

// differencesOf has what changes for applications with each new type, and cannot be told from definitions.
var differencesOf = map[config.QueueType]string{
	config.Quorum: "becomes a quorum queue. Applications must declare it with the arguments in this plan, and cannot use a global prefetch on it. " +
		"From RabbitMQ 4 it delivers by messages' priorities, and with reject-publish it accepts a few messages beyond its length limit",
	config.Classic: "becomes a classic queue, which is not replicated, and ignores priorities unless it has x-max-priority. " +
		"Applications must declare it with the arguments in this plan",
}
