package definitions

import (
	"slices"
	"strconv"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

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

// Bound is [Rules.Limit], with "no limit" taken for unset.
func (r Rules) Bound(key string) (int64, bool) {
	limit, set := r.Limit(key)
	return limit, set && limit >= 0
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

// DropsHead reports whether the queue, when full, drops its oldest messages.
func (r Rules) DropsHead() bool {
	overflow, set := r.Setting("overflow")
	// A quorum queue takes reject-publish-dlx, which it lacks, for drop-head.
	return !set || overflow == "drop-head" || overflow == "reject-publish-dlx" && r.Queue.Type == config.Quorum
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
