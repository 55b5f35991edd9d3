package topology

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// policyCheck compares the policies that each restored queue and exchange will
// have with the policies that it has in the backup.
type policyCheck struct {
	states

	intended *definitions.Topology
	// origins has the policies whose settings each changed queue gets, by a copy if need be.
	origins map[definitions.Key]policyNames
	version broker.Version
}

func (c policyCheck) run(d *Diff, restored []definitions.Key, restoresPolicies bool) {
	var warnings, refusals groupedLines
	for _, key := range restored {
		o, exists := c.after.Find(key)
		isQueue := exists && key.Kind == definitions.KindQueue
		if isQueue {
			c.warnOfRules(&warnings, o.Queue())
		}
		was, now := policiesOf(c.intended, key), policiesOf(c.after, key)
		if origin, isChanged := c.origins[key]; !exists || was == now || isChanged && was == origin {
			continue
		}
		change := fmt.Sprintf("had %s in the backup, but will have %s on the target", was, now)
		if isQueue && restoresPolicies {
			if loss := c.lossByPolicy(o.Queue()); loss != "" {
				refusals.add(key, "%s, and could discard messages that it kept before (%s)", change, loss)
				continue
			}
		}
		warnings.add(key, "%s", change)
	}
	d.Warnings = append(d.Warnings, warnings.lines()...)
	for _, cause := range refusals.lines() {
		d.Refuse("", cause, "set a policy on the target that gives the queue the rules you want, with a priority above the backup's policies")
	}
}

// lossByPolicy says how a queue would discard messages because a different policy
// applies to it than in the backup, or returns "". A policy that the target has
// already is its operator's choice, and does not count.
func (c policyCheck) lossByPolicy(q definitions.Queue) string {
	original, _ := c.intended.Queue(q.Vhost, q.Name)
	was, now := c.intended.Rules(original), c.after.Rules(q)
	was.Queue = q
	changed := was
	if c.isCausedByRestore(was.Policy, now.Policy) {
		changed.Policy = now.Policy
	}
	if c.isCausedByRestore(was.Operator, now.Operator) {
		changed.Operator = now.Operator
	}
	loss := discards(c.version, was, changed)
	if policy, key, isIgnored := c.after.IgnoredPolicy(q); loss != "" && isIgnored {
		loss += fmt.Sprintf(", because RabbitMQ ignores all of policy %q for a %s queue if the policy has key %q", policy.Name, q.Type, key)
	}
	return loss
}

// isCausedByRestore reports whether a restored policy newly applies to a queue, or
// the queue's former policy exists and no longer applies. Either policy may be zero.
func (c policyCheck) isCausedByRestore(was, now definitions.Policy) bool {
	return was.Name != now.Name && (c.written[now.Key()] || now.Name == "" && c.after.Has(was.Key()))
}

// warnOfRules tells where a queue's rules are not what its policies suggest.
func (c policyCheck) warnOfRules(warnings *groupedLines, q definitions.Queue) {
	key, rules := q.Key(), c.after.Rules(q)
	if policy, unsupported, isIgnored := c.after.IgnoredPolicy(q); isIgnored && (c.written[key] || c.written[policy.Key()]) {
		warnings.add(key, "gets nothing of policy %q, because RabbitMQ ignores a whole policy that has key %q for a queue of type %s", policy.Name, unsupported, q.Type)
	}
	if !c.written[key] {
		return
	}
	for _, other := range c.after.Candidates(q) {
		for _, chosen := range []definitions.Policy{rules.Policy, rules.Operator} {
			if other.Operator == chosen.Operator && other.Priority == chosen.Priority && other.Name != chosen.Name && chosen.Name != "" {
				warnings.add(key, "matches %s %q and %q, which have the same priority, so the target may pick a different policy than the source did",
					chosen.Key().Kind, chosen.Name, other.Name)
			}
		}
	}
	if _, set := rules.Limit(deliveryLimit); !set && c.intended.Before4() {
		if reader := rules.Reader(c.version); reader.Limited {
			warnings.add(key, "had no delivery limit on RabbitMQ 3, and gets RabbitMQ 4's default of %d. "+
				"To lift the limit, set a policy with delivery-limit -1", reader.DeliveryLimit)
		}
	}
}

// policyNames has the policies in force on a queue or exchange. Either name may be empty.
type policyNames struct{ policy, operator string }

func policiesOf(t *definitions.Topology, key definitions.Key) (names policyNames) {
	for _, p := range t.InForce(key) {
		if p.Operator {
			names.operator = p.Name
		} else {
			names.policy = p.Name
		}
	}
	return names
}

func (n policyNames) String() string {
	switch {
	case n.policy != "" && n.operator != "":
		return fmt.Sprintf("policy %q and operator policy %q", n.policy, n.operator)
	case n.policy != "":
		return fmt.Sprintf("policy %q", n.policy)
	case n.operator != "":
		return fmt.Sprintf("operator policy %q", n.operator)
	}
	return "no policy"
}

// policyUse is what one policy does in the backup, as far as adapting it depends on that.
type policyUse struct {
	// overridesOnQueue and overridesOnExchange mean that another policy would apply to a queue or exchange without this policy.
	overridesOnQueue, overridesOnExchange bool
	// retyped is a queue that the policy applies to, and that the target has with another type.
	retyped *definitions.Queue
}

func (p *Prepared) policyUses(before *definitions.Topology) map[definitions.Key]policyUse {
	uses := map[definitions.Key]policyUse{}
	if p.onlyMissing {
		return uses
	}
	for _, key := range resourceKeys(p.Wanted) {
		original, _ := p.intended.Find(key)
		found, exists := before.Find(key)
		isQueue := key.Kind == definitions.KindQueue
		for _, policy := range p.intended.InForce(key) {
			use, overrides := uses[policy.Key()], p.intended.Overrides(policy, key)
			use.overridesOnQueue = use.overridesOnQueue || overrides && isQueue
			use.overridesOnExchange = use.overridesOnExchange || overrides && !isQueue
			if isQueue && exists && found.Queue().Type != original.Queue().Type && found.Queue().Type != p.changes[key].to.Type {
				use.retyped = new(found.Queue())
			}
			uses[policy.Key()] = use
		}
	}
	return uses
}
