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
	return t.aimsAt(p, q) && !slices.ContainsFunc(t.foreignKeys(q.Type), p.Definition.Has)
}

func (t *Topology) aimsAt(p Policy, q Queue) bool {
	return (p.ApplyTo == "all" || p.ApplyTo == "queues" || p.ApplyTo == applyToType[q.Type]) && t.patterns.match(p.Pattern, q.Name)
}

func (t *Topology) foreignKeys(queueType config.QueueType) []string {
	if t.before4 && queueType == config.Classic {
		return slices.Concat(foreignKeys[queueType], []string{"queue-leader-locator"})
	}
	return foreignKeys[queueType]
}

// KeptOff finds, for a queue that has no policy, one that is aimed at it and has
// something for it, but also a key that makes the broker ignore all of it.
func (t *Topology) KeptOff(q Queue) (policy Policy, key string, found bool) {
	if t.Rules(q).Policy.Name != "" {
		return Policy{}, "", false
	}
	foreign := t.foreignKeys(q.Type)
	for _, p := range t.policiesFor(q.Vhost, q.Name, func(p Policy) bool { return !p.Operator && t.aimsAt(p, q) }) {
		if len(p.Definition.Without(foreign...).Without("ha-sync-batch-size")) > 0 {
			return p, p.Definition.Only(foreign...).Keys()[0], true
		}
	}
	return Policy{}, "", false
}

// Shields reports whether another policy would govern a queue or exchange if this one were gone.
func (t *Topology) Shields(policy Policy, key Key) bool {
	o, _ := t.Find(key)
	var candidates []Policy
	if key.Kind == KindQueue {
		candidates = t.Candidates(o.Queue())
	} else {
		candidates = t.exchangeCandidates(o.Exchange())
	}
	return slices.ContainsFunc(candidates, func(other Policy) bool { return other.Operator == policy.Operator && other.Name != policy.Name })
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

func (t *Topology) exchangeCandidates(x Exchange) []Policy {
	return t.policiesFor(x.Vhost, x.Name, func(p Policy) bool {
		return !p.Operator && (p.ApplyTo == "all" || p.ApplyTo == "exchanges") && t.patterns.match(p.Pattern, x.Name)
	})
}

// exchangePolicy returns the policy in force on an exchange, or the zero Policy.
func (t *Topology) exchangePolicy(x Exchange) Policy {
	candidates := t.exchangeCandidates(x)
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
