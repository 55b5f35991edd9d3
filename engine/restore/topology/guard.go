package topology

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// guard follows the policies of the queues that are on the target, write by write.
type guard struct {
	version broker.Version
	before  *definitions.Topology
	// queues has each vhost's, by name.
	queues map[string][]*guarded
}

type guarded struct {
	original   definitions.Rules
	candidates []definitions.Policy
}

// harm is a way in which a queue would lose messages that it keeps now.
type harm struct{ queue, cause string }

func (h harm) String() string { return fmt.Sprintf("queue %q (%s)", h.queue, h.cause) }

func newGuard(t target, before *definitions.Topology) *guard {
	g := &guard{t.version, before, map[string][]*guarded{}}
	for _, o := range t.current.All(definitions.KindQueue) {
		candidates := before.Candidates(o.Queue())
		g.queues[o.Vhost()] = append(g.queues[o.Vhost()], &guarded{definitions.RulesOf(o.Queue(), candidates), candidates})
	}
	for _, queues := range g.queues {
		slices.SortFunc(queues, func(a, b *guarded) int { return a.compareName(b.original.Queue.Name) })
	}
	return g
}

func (q *guarded) compareName(name string) int { return strings.Compare(q.original.Queue.Name, name) }

// near returns the queues that writing a policy could affect.
func (g *guard) near(policy definitions.Policy) []*guarded {
	queues, prefix := g.queues[policy.Vhost], policy.Prefix()
	if replaced, exists := g.before.Find(policy.Key()); exists {
		for old := replaced.Policy().Prefix(); !strings.HasPrefix(old, prefix); {
			prefix = prefix[:len(prefix)-1]
		}
	}
	first, _ := slices.BinarySearchFunc(queues, prefix, (*guarded).compareName)
	// No name has this byte, because it is not UTF-8.
	end, _ := slices.BinarySearchFunc(queues, prefix+"\xff", (*guarded).compareName)
	return queues[first:end]
}

// admit takes a policy as written, unless that would do harm.
func (g *guard) admit(policy definitions.Policy) []harm {
	var harms []harm
	next := map[*guarded][]definitions.Policy{}
	replaced := func(other definitions.Policy) bool { return other.Key() == policy.Key() }
	for _, q := range g.near(policy) {
		queue := q.original.Queue
		covers := g.before.Covers(policy, queue)
		if !covers && !slices.ContainsFunc(q.candidates, replaced) {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(q.candidates), replaced)
		if covers {
			// The broker settles a tie as it likes, so assume that the new one wins.
			at, _ := slices.BinarySearchFunc(candidates, policy, definitions.ByPriority)
			candidates = slices.Insert(candidates, at, policy)
		}
		next[q] = candidates
		if cause := discards(g.version, q.original, definitions.RulesOf(queue, candidates)); cause != "" {
			harms = append(harms, harm{queue.Name, cause})
		}
	}
	if len(harms) == 0 {
		for q, candidates := range next {
			q.candidates = candidates
		}
	}
	return harms
}

// discards says how a queue would drop messages under the new rules that it
// does not under the old, or returns "".
func discards(version broker.Version, old, now definitions.Rules) string {
	for _, key := range []string{"max-length", "max-length-bytes", "message-ttl", "expires", "max-age", "delivery-limit"} {
		was, wasLimited := limitOf(version, old, key)
		if limit, limited := limitOf(version, now, key); limited && (!wasLimited || limit < was) {
			return fmt.Sprintf("%s would be %d", key, limit)
		}
	}
	_, byCount := now.Limit("max-length")
	_, bySize := now.Limit("max-length-bytes")
	if (byCount || bySize) && now.DropsHead() && !old.DropsHead() {
		return "overflow would be drop-head"
	}
	_, deadLettered := old.Setting("dead-letter-exchange")
	if _, deadLetters := now.Setting("dead-letter-exchange"); deadLettered && !deadLetters {
		return "it would lose its dead-letter exchange"
	}
	return ""
}

func limitOf(version broker.Version, rules definitions.Rules, key string) (int64, bool) {
	if key == "delivery-limit" {
		queue := rules.Reader(version)
		return queue.DeliveryLimit, queue.Limited
	}
	return rules.Bound(key)
}
