package definitions

import (
	"cmp"
	"slices"
	"strconv"
	"time"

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

// ExchangePolicy returns the policy in force on an exchange, or the zero Policy.
func (t *Topology) ExchangePolicy(x Exchange) Policy {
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
	name, ok := t.ExchangePolicy(x).Definition[alternateExchange].(string)
	return name, ok
}

// Rules returns what is in force on a queue.
func (t *Topology) Rules(q Queue) Rules { return RulesOf(q, t.Candidates(q)) }

// Limit is short for [Rules.Limit].
func (t *Topology) Limit(q Queue, key string) (int64, bool) { return t.Rules(q).Limit(key) }

// Setting is short for [Rules.Setting].
func (t *Topology) Setting(q Queue, key string) (string, bool) { return t.Rules(q).Setting(key) }

// Rules is a queue with the policy and the operator policy in force on it.
// Either is the zero Policy if there is none.
type Rules struct {
	Queue            Queue
	Policy, Operator Policy
}

// RulesOf picks the first candidate of each kind.
func RulesOf(q Queue, candidates []Policy) Rules {
	rules := Rules{Queue: q}
	for _, p := range slices.Backward(candidates) {
		if p.Operator {
			rules.Operator = p
		} else {
			rules.Policy = p
		}
	}
	return rules
}

// Limit merges a numeric policy key, such as "max-length", with the argument of
// that name. "max-age" is in milliseconds. A negative value means no limit, and
// is returned only if no other is set.
func (r Rules) Limit(key string) (int64, bool) {
	var values []int64
	add := func(t Table, name string) {
		if n, ok := t.Int(name); ok {
			values = append(values, n)
		} else if age, ok := parseAge(t.Text(name)); ok {
			values = append(values, age.Milliseconds())
		}
	}
	add(r.Policy.Definition, key)
	add(r.Operator.Definition, key)
	// On a stream a policy replaces the argument.
	if r.Queue.Type != config.Stream || len(values) == 0 {
		add(r.Queue.Arguments, "x-"+key)
	}
	if len(values) == 0 {
		return 0, false
	}
	if limits := slices.DeleteFunc(values, func(n int64) bool { return n < 0 }); len(limits) > 0 {
		return slices.Min(limits), true
	}
	return -1, true
}

// Trims reports whether retention may remove a stream's oldest messages.
func (r Rules) Trims() bool {
	_, ages := r.Limit("max-age")
	_, bounded := r.Limit("max-length-bytes")
	return ages || bounded
}

// StreamFileBytes returns the size at which a stream starts a new file.
func (r Rules) StreamFileBytes() int64 {
	if size, set := r.Limit("stream-max-segment-size-bytes"); set && size > 0 {
		return size
	}
	return 500_000_000
}

// Setting merges a policy key that is text, such as "overflow", with the
// argument of that name.
func (r Rules) Setting(key string) (string, bool) {
	argument := r.Queue.Arguments["x-"+key]
	sources := []any{argument, r.Operator.Definition[key], r.Policy.Definition[key]}
	if key == "overflow" && r.Queue.Type == config.Quorum {
		sources = append(sources[1:], argument)
	}
	for _, value := range sources {
		if text, ok := value.(string); ok {
			return text, true
		}
	}
	return "", false
}

// parseAge reads a stream's retention, such as "7D".
func parseAge(text string) (time.Duration, bool) {
	if text == "" {
		return 0, false
	}
	const day = 24 * time.Hour
	units := map[byte]time.Duration{'Y': 365 * day, 'M': 30 * day, 'D': day, 'h': time.Hour, 'm': time.Minute, 's': time.Second}
	unit, known := units[text[len(text)-1]]
	count, err := strconv.ParseInt(text[:len(text)-1], 10, 64)
	if !known || err != nil || count < 0 {
		return 0, false
	}
	const longest = 250 * 365 * day
	return time.Duration(min(count, int64(longest/unit))) * unit, true
}
