package topology

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// policyGuard tracks, write by write, which policies apply to the target's existing queues.
type policyGuard struct {
	version broker.Version
	before  *definitions.Topology
	// queues has each vhost's queues, sorted by name.
	queues map[string][]*existingQueue
}

type existingQueue struct {
	original   definitions.Rules
	candidates []definitions.Policy
}

func newPolicyGuard(t Target, before *definitions.Topology) policyGuard {
	g := policyGuard{t.Version, before, map[string][]*existingQueue{}}
	queues := t.Current.All(definitions.KindQueue)
	slices.SortFunc(queues, func(a, b definitions.Object) int { return strings.Compare(a.Name(), b.Name()) })
	for _, o := range queues {
		candidates := before.Candidates(o.Queue())
		g.queues[o.Vhost()] = append(g.queues[o.Vhost()], &existingQueue{definitions.RulesOf(o.Queue(), candidates), candidates})
	}
	return g
}

// affectedBy returns the queues that writing a policy could affect.
func (g policyGuard) affectedBy(policy definitions.Policy) []*existingQueue {
	queues, prefix := g.queues[policy.Vhost], policy.Prefix()
	if replaced, exists := g.before.Find(policy.Key()); exists {
		for old := replaced.Policy().Prefix(); !strings.HasPrefix(old, prefix); {
			prefix = prefix[:len(prefix)-1]
		}
	}
	byName := func(q *existingQueue, name string) int { return strings.Compare(q.original.Queue.Name, name) }
	first, _ := slices.BinarySearchFunc(queues, prefix, byName)
	// No name has this byte, because it is not UTF-8.
	end, _ := slices.BinarySearchFunc(queues, prefix+"\xff", byName)
	return queues[first:end]
}

// addIfSafe counts a policy as written, unless existing queues would then lose messages. It returns those queues.
func (g policyGuard) addIfSafe(policy definitions.Policy) (losses []Finding) {
	next := map[*existingQueue][]definitions.Policy{}
	replaced := func(other definitions.Policy) bool { return other.Key() == policy.Key() }
	for _, q := range g.affectedBy(policy) {
		queue := q.original.Queue
		covers := g.before.Covers(policy, queue)
		if !covers && !slices.ContainsFunc(q.candidates, replaced) {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(q.candidates), replaced)
		if covers {
			// The broker may pick either of two policies with one priority, so assume that the new policy wins.
			at, _ := slices.BinarySearchFunc(candidates, policy, definitions.ByPriority)
			candidates = slices.Insert(candidates, at, policy)
		}
		next[q] = candidates
		if cause := discards(g.version, q.original, definitions.RulesOf(queue, candidates)); cause != "" {
			losses = append(losses, Finding{definitions.QueueKey("", queue.Name), cause})
		}
	}
	if len(losses) == 0 {
		for q, candidates := range next {
			q.candidates = candidates
		}
	}
	return losses
}

// discards says how a queue would drop messages under the new rules that it
// does not under the old, or returns "".
func discards(version broker.Version, old, now definitions.Rules) string {
	limitOf := func(rules definitions.Rules, key string) (int64, bool) {
		if key == deliveryLimit {
			queue := rules.Reader(version)
			return queue.DeliveryLimit, queue.Limited
		}
		return rules.Bound(key)
	}
	for _, key := range []string{"max-length", "max-length-bytes", "message-ttl", "expires", "max-age", "delivery-limit"} {
		was, wasLimited := limitOf(old, key)
		if limit, limited := limitOf(now, key); limited && (!wasLimited || limit < was) {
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
