package topology

import (
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// checkGovernance compares the policies that each restored queue and exchange
// will have with those that it has in the backup.
func (p *Plan) checkGovernance() {
	intended := p.prepared.intended
	if intended == nil {
		return
	}
	var warnings, refusals groups
	for _, key := range endpointKeys(p.prepared.wanted) {
		was, now := governance(intended, key), governance(p.after, key)
		change := fmt.Sprintf("will have %s on the target, not %s", now, was)
		q, isQueue := p.after.Queue(key.Vhost, key.Name)
		if isQueue = isQueue && key.Kind == definitions.KindQueue; isQueue {
			p.warnOfRules(&warnings, q)
		}
		if was == now || !p.after.Has(key) {
			continue
		}
		if isQueue {
			if loss := p.lossByPolicy(q); loss != "" {
				refusals.add(key, "%s, and could discard messages that it kept before (%s)", change, loss)
				continue
			}
		}
		warnings.add(key, "%s", change)
	}
	p.Warnings = append(p.Warnings, warnings.warnings()...)
	for _, cause := range refusals.warnings() {
		p.refuse("", cause, "set a policy on the target that gives the queue the rules you want, with a priority above the backup's policies")
	}
}

// lossByPolicy says how a queue would discard messages because another policy
// governs it than in the backup, or returns "". A policy that the target has
// already is its operator's choice, and does not count.
func (p *Plan) lossByPolicy(q definitions.Queue) string {
	if !p.prepared.whole {
		return ""
	}
	original, _ := p.prepared.intended.Queue(q.Vhost, q.Name)
	was, now := p.prepared.intended.Rules(original), p.after.Rules(q)
	was.Queue = q
	changed := was
	if p.isRestoresDoing(was.Policy, now.Policy) {
		changed.Policy = now.Policy
	}
	if p.isRestoresDoing(was.Operator, now.Operator) {
		changed.Operator = now.Operator
	}
	loss := discards(p.target.version, was, changed)
	if policy, key, isKeptOff := p.after.KeptOff(q); loss != "" && isKeptOff {
		loss += fmt.Sprintf(", because key %q keeps all of policy %q off a queue of type %s", key, policy.Name, q.Type)
	}
	return loss
}

// isRestoresDoing reports whether a restored policy takes a queue that it did not
// have, or the queue's own policy is there and no longer applies. Either may be zero.
func (p *Plan) isRestoresDoing(was, now definitions.Policy) bool {
	return was.Name != now.Name && (p.written[now.Key()] || now.Name == "" && p.after.Has(was.Key()))
}

// warnOfRules tells where a queue's rules are not what its policies suggest.
func (p *Plan) warnOfRules(warnings *groups, q definitions.Queue) {
	key, rules := q.Key(), p.after.Rules(q)
	if policy, foreign, isKeptOff := p.after.KeptOff(q); isKeptOff && (p.written[key] || p.written[policy.Key()]) {
		warnings.add(key, "gets nothing of policy %q, because RabbitMQ ignores a whole policy that has key %q for a queue of type %s", policy.Name, foreign, q.Type)
	}
	if !p.written[key] {
		return
	}
	for _, other := range p.after.Candidates(q) {
		for _, chosen := range []definitions.Policy{rules.Policy, rules.Operator} {
			if other.Operator == chosen.Operator && other.Priority == chosen.Priority && other.Name != chosen.Name && chosen.Name != "" {
				warnings.add(key, "matches %s %q and %q, which have one priority, so the target may pick another than the source did",
					chosen.Key().Kind, chosen.Name, other.Name)
			}
		}
	}
	if _, set := rules.Limit(deliveryLimit); !set && p.prepared.intended.Before4() {
		if reader := rules.Reader(p.target.version); reader.Limited {
			warnings.add(key, "had no delivery limit on RabbitMQ 3, and gets RabbitMQ 4's default of %d; "+
				"a policy with delivery-limit -1 lifts it", reader.DeliveryLimit)
		}
	}
}

// governance names the policies in force on a queue or exchange.
func governance(t *definitions.Topology, key definitions.Key) string {
	var names []string
	for _, policy := range t.InForce(key) {
		names = append(names, fmt.Sprintf("%s %q", policy.Key().Kind, policy.Name))
	}
	if len(names) == 0 {
		return "no policy"
	}
	return strings.Join(names, " and ")
}

// policyUse is what one policy does in the backup, as far as adapting it depends on that.
type policyUse struct {
	// shieldsQueue and shieldsExchange mean that the policy keeps another off one.
	shieldsQueue, shieldsExchange bool
	// retyped is a queue of the policy's that the target has with another type.
	retyped *definitions.Queue
}

func (p *Plan) policyUses() map[definitions.Key]policyUse {
	uses := map[definitions.Key]policyUse{}
	if !p.prepared.whole {
		return uses
	}
	for _, key := range endpointKeys(p.prepared.wanted) {
		original, _ := p.prepared.intended.Find(key)
		found, exists := p.before.Find(key)
		isQueue := key.Kind == definitions.KindQueue
		for _, policy := range p.prepared.intended.InForce(key) {
			use, shields := uses[policy.Key()], p.prepared.intended.Shields(policy, key)
			use.shieldsQueue = use.shieldsQueue || shields && isQueue
			use.shieldsExchange = use.shieldsExchange || shields && !isQueue
			if isQueue && exists && found.Queue().Type != original.Queue().Type {
				use.retyped = new(found.Queue())
			}
			uses[policy.Key()] = use
		}
	}
	return uses
}
