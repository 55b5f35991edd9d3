package definitions

import (
	"cmp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// foreignKeys are the policy keys that keep a whole policy off a type of queue.
var foreignKeys = map[config.QueueType][]string{
	config.Classic: {
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size", "delivery-limit",
		"dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
	},
	config.Quorum: {
		"max-priority", "queue-mode", "queue-master-locator",
		"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
	config.Stream: {
		"expires", "message-ttl", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy",
		"max-length", "max-in-memory-length", "max-in-memory-bytes", "max-priority", "overflow", "queue-mode",
		"delivery-limit", "queue-master-locator", "target-group-size",
		"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
	},
}

// applyToType has the value of "apply-to" that stands for one type of queue.
var applyToType = map[config.QueueType]string{
	config.Classic: "classic_queues", config.Quorum: "quorum_queues", config.Stream: "streams",
}

// ByPriority orders policies so that the one that wins comes first.
func ByPriority(a, b Policy) int { return cmp.Compare(b.Priority, a.Priority) }

// Covers reports whether a policy is a candidate for a queue of its vhost.
func (t *Topology) Covers(p Policy, q Queue) bool {
	if t.before4 && q.Type == config.Classic && p.Definition.Has("queue-leader-locator") {
		return false
	}
	return (p.ApplyTo == "all" || p.ApplyTo == "queues" || p.ApplyTo == applyToType[q.Type]) &&
		t.patterns.match(p.Pattern, q.Name) &&
		!slices.ContainsFunc(foreignKeys[q.Type], p.Definition.Has)
}

// Candidates returns the policies of both kinds that cover a queue, highest
// priority first.
func (t *Topology) Candidates(q Queue) []Policy {
	return t.policiesFor(q.Vhost, q.Name, func(p Policy) bool { return t.Covers(p, q) })
}

func (t *Topology) policiesFor(vhost, name string, covers func(Policy) bool) []Policy {
	var found []Policy
	for end := range len(name) + 1 {
		for _, p := range t.policies[prefixKey{vhost, name[:end]}] {
			if covers(p) {
				found = append(found, p)
			}
		}
	}
	// The broker settles a tie as it likes; here it at least ends the same each time.
	slices.SortFunc(found, func(a, b Policy) int { return cmp.Or(ByPriority(a, b), cmp.Compare(a.Name, b.Name)) })
	return found
}

// exchangePolicy returns the policy in force on an exchange, or the zero Policy.
func (t *Topology) exchangePolicy(x Exchange) Policy {
	candidates := t.policiesFor(x.Vhost, x.Name, func(p Policy) bool {
		return !p.Operator && (p.ApplyTo == "all" || p.ApplyTo == "exchanges") && t.patterns.match(p.Pattern, x.Name)
	})
	if len(candidates) == 0 {
		return Policy{}
	}
	return candidates[0]
}

// AlternateExchange returns where an exchange sends what it cannot route.
func (t *Topology) AlternateExchange(x Exchange) (string, bool) {
	if name, ok := x.Arguments[alternateExchange].(string); ok {
		return name, true
	}
	name, ok := t.exchangePolicy(x).Definition[alternateExchange].(string)
	return name, ok
}

// Rules returns what is in force on a queue.
func (t *Topology) Rules(q Queue) Rules { return RulesOf(q, t.Candidates(q)) }

// InForce returns the policies of both kinds that govern a queue or exchange.
func (t *Topology) InForce(key Key) []Policy {
	var policies []Policy
	if o, ok := t.Find(key); ok && key.Kind == KindQueue {
		rules := t.Rules(o.Queue())
		policies = []Policy{rules.Policy, rules.Operator}
	} else if ok && key.Kind == KindExchange {
		policies = []Policy{t.exchangePolicy(o.Exchange())}
	}
	return slices.DeleteFunc(policies, func(p Policy) bool { return p.Name == "" })
}
