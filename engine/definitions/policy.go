package definitions

import (
	"cmp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// unsupportedKeys are the policy keys that make the broker ignore a whole policy for a type of queue.
var unsupportedKeys = map[config.QueueType][]string{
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
	return t.matches(p, q) && !slices.ContainsFunc(t.unsupportedKeys(q.Type), p.Definition.Has)
}

func (t *Topology) matches(p Policy, q Queue) bool {
	return (p.ApplyTo == "all" || p.ApplyTo == "queues" || p.ApplyTo == applyToType[q.Type]) && t.patterns.match(p.Pattern, q.Name)
}

func (t *Topology) unsupportedKeys(queueType config.QueueType) []string {
	if t.before4 && queueType == config.Classic {
		return slices.Concat(unsupportedKeys[queueType], []string{"queue-leader-locator"})
	}
	return unsupportedKeys[queueType]
}

// IgnoredPolicy finds, for a queue that has no policy, a policy that matches the queue
// and has settings for it, but also has a key that makes the broker ignore the whole policy.
func (t *Topology) IgnoredPolicy(q Queue) (policy Policy, key string, found bool) {
	if t.Rules(q).Policy.Name != "" {
		return Policy{}, "", false
	}
	unsupported := t.unsupportedKeys(q.Type)
	for _, p := range t.policiesFor(q.Vhost, q.Name, func(p Policy) bool { return !p.Operator && t.matches(p, q) }) {
		if len(p.Definition.Without(unsupported...).Without("ha-sync-batch-size")) > 0 {
			return p, p.Definition.Only(unsupported...).Keys()[0], true
		}
	}
	return Policy{}, "", false
}

// Overrides reports whether another policy would apply to a queue or exchange if this policy were gone.
func (t *Topology) Overrides(policy Policy, key Key) bool {
	return slices.ContainsFunc(t.candidatesOf(key), func(other Policy) bool { return other.Operator == policy.Operator && other.Name != policy.Name })
}

func (t *Topology) candidatesOf(key Key) []Policy {
	switch o, _ := t.Find(key); o.Kind {
	case KindQueue:
		return t.Candidates(o.Queue())
	case KindExchange:
		return t.exchangeCandidates(o.Exchange())
	}
	return nil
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
	// The broker may pick either of two policies with one priority. Sorting by name makes this choice repeatable.
	slices.SortFunc(found, func(a, b Policy) int { return cmp.Or(ByPriority(a, b), cmp.Compare(a.Name, b.Name)) })
	return found
}

func (t *Topology) exchangeCandidates(x Exchange) []Policy {
	return t.policiesFor(x.Vhost, x.Name, func(p Policy) bool {
		return !p.Operator && (p.ApplyTo == "all" || p.ApplyTo == "exchanges") && t.patterns.match(p.Pattern, x.Name)
	})
}

// AlternateExchange returns where an exchange sends what it cannot route.
func (t *Topology) AlternateExchange(x Exchange) (string, bool) {
	if name, ok := x.Arguments[alternateExchange].(string); ok {
		return name, true
	}
	name, ok := RulesOf(Queue{}, t.exchangeCandidates(x)).Policy.Definition[alternateExchange].(string)
	return name, ok
}

// Rules returns what is in force on a queue.
func (t *Topology) Rules(q Queue) Rules { return RulesOf(q, t.Candidates(q)) }

// InForce returns the policies of both kinds that govern a queue or exchange.
func (t *Topology) InForce(key Key) []Policy {
	rules := RulesOf(Queue{}, t.candidatesOf(key))
	return slices.DeleteFunc([]Policy{rules.Policy, rules.Operator}, func(p Policy) bool { return p.Name == "" })
}
