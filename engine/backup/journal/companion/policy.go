package companion

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	// Lifetime is how long a companion outlives its last consumer.
	Lifetime = 7 * 24 * time.Hour
	// deliveryLimit is never reached. Unlike -1 it means the same on every release, and a
	// queue that has a limit puts returned messages back at its head.
	deliveryLimit = 1_000_000_000
	// lowestPriority outranks the policies that are likely to be set while the job is away.
	lowestPriority = 1_000_000
	// The broker keeps each message's index in memory, which a limit in bytes does
	// not count. So small messages are limited as if they had this size.
	smallestCountedSize = 256
	// minReplicas survives the loss of any two nodes. A smaller cluster gives each node one replica.
	minReplicas = 5

	queueArgument   = "x-rabbitmq-backup-queue"
	createdArgument = "x-rabbitmq-backup-created-at"
)

// policy is the job's own policy, as the management API writes it. A queue obeys one policy
// only, so this one keeps all others away. Arguments alone could not: a policy's overflow
// beats the argument, and its limits and federation add to them.
type policy struct {
	Pattern    string         `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Priority   int64          `json:"priority"`
	Definition map[string]any `json:"definition"`
}

func newPolicy(c Config, others []definitions.Policy) policy {
	p := policy{
		Pattern: "^" + regexp.QuoteMeta(c.ID.prefix()), ApplyTo: "queues", Priority: lowestPriority,
		// The limits are here, because an argument could never be raised. The numbers have the type that JSON gives back.
		Definition: map[string]any{"max-length-bytes": float64(c.Journal.MaxBytes), "max-length": float64(maxLength(c.Journal))},
	}
	for _, other := range others {
		if !other.Operator && other.Priority < math.MaxInt64 {
			p.Priority = max(p.Priority, other.Priority+1)
		}
	}
	return p
}

func maxLength(j config.Journal) int64 { return j.MaxBytes / smallestCountedSize }

// serves reports whether the policy on the broker does all that the wanted one would.
func (p policy) serves(wanted policy) bool {
	equal := func(a, b any) bool { number, ok := a.(float64); return ok && number == b }
	return p.excludesOthers(wanted) && maps.EqualFunc(p.Definition, wanted.Definition, equal)
}

func (p policy) excludesOthers(wanted policy) bool {
	return p.Pattern == wanted.Pattern && p.ApplyTo == wanted.ApplyTo && p.Priority >= wanted.Priority
}

// arguments returns what a queue's companion is declared with.
func arguments(id ID, queue string, members int, now time.Time) map[string]any {
	return map[string]any{
		"x-queue-type":                string(config.Quorum),
		"x-quorum-initial-group-size": int64(max(minReplicas, members)),
		"x-overflow":                  "drop-head",
		"x-delivery-limit":            int64(deliveryLimit),
		"x-expires":                   Lifetime.Milliseconds(),
		// From 4.3 a queue would wait a minute to take back what a consumer on a lost node held, and deliver newer messages first.
		"x-consumer-disconnected-timeout": int64(0),
		// No such exchange exists. The argument beats any policy's dead-letter exchange, also if the job's policy is deleted.
		"x-dead-letter-exchange": id.prefix() + "nowhere",
		queueArgument:            queue,
		createdArgument:          now.UnixMilli(),
	}
}

// operatorPolicies returns those that may be in force on a companion. There are several if
// priorities are equal, or if a pattern cannot be evaluated here.
func (f facts) operatorPolicies(companion string) (found []definitions.Policy) {
	q := definitions.Queue{Vhost: f.vhost, Name: companion, Type: config.Quorum}
	winner := f.topology.Rules(q).Operator
	for _, p := range f.policies {
		mayWin := p.Operator && (winner.Name == "" || p.Priority >= winner.Priority)
		if mayWin && (f.topology.Covers(p, q) || !f.topology.CanEvaluate(p.Pattern)) {
			found = append(found, p)
		}
	}
	return found
}

// obeyOperator lowers the state's limits to those of the operator policies, which no policy
// outranks. It refuses an operator policy that would do more than that.
func (f facts) obeyOperator(s *State, companion string) reason.Reason {
	for _, p := range f.operatorPolicies(companion) {
		if harm := harmOf(p.Definition); harm != "" {
			return reason.JournalPolicy.Because("operator policy %q would apply to the companion queue, and %s. Exempt companions with: "+
				`rabbitmqctl set_operator_policy --vhost=%s --priority=%d --apply-to=queues journal-companions %s '{"delivery-limit":%d}'`,
				p.Name, harm, terminal.Quote(f.vhost), p.Priority+1, terminal.Quote("^"+regexp.QuoteMeta(broker.JournalPrefix)), deliveryLimit)
		}
		lower := func(limit *int64, key string) {
			if value, set := p.Definition.Int(key); set && value < *limit {
				*limit = value
				s.Warnings = append(s.Warnings, fmt.Sprintf("operator policy %q in vhost %q lowers the %s of companion queues to %d, so the journal has a gap sooner when the job is away",
					p.Name, f.vhost, key, value))
			}
		}
		lower(&s.MaxBytes, "max-length-bytes")
		lower(&s.MaxLength, "max-length")
	}
	return reason.Reason{}
}

func harmOf(definition definitions.Table) string {
	expires, hasExpiry := definition.Int("expires")
	limit, hasLimit := definition.Int(definitions.DeliveryLimitKey)
	switch {
	case definition.Has("overflow") && definition.Text("overflow") != "drop-head":
		return "its overflow would make a full companion refuse the application's publishes"
	case definition.Has("message-ttl"):
		return "its message-ttl would drop messages before they are stored"
	case hasLimit && limit < deliveryLimit:
		return "its delivery-limit would drop messages when the job restarts"
	case definition.Has("delayed-retry-type") && definition.Text("delayed-retry-type") != "disabled":
		return "its delayed-retry-type would put returned messages behind newer ones, so a restart of the job would store them twice"
	case hasExpiry && expires < Lifetime.Milliseconds():
		return "its expires would delete the companion while the job is away"
	}
	return ""
}
