package topology

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const unlimitedByDefault = "before RabbitMQ 4 a negative delivery limit does not mean unlimited, and having no limit does"

func isMirroring(key string) bool { return strings.HasPrefix(key, "ha-") }

// fitPolicy adapts a policy to this target, and reports whether any of it is left.
func (p *Plan) fitPolicy(o definitions.Object, use policyUse) (definitions.Object, bool) {
	keep := true
	if p.target.version.AtLeast(4, 0) {
		o, keep = p.fitMirroring(o, use)
	}
	if q := use.retyped; keep && q != nil && q.Type != config.Classic && p.target.version.AtLeast(3, 12) && !p.isOnTarget(o) {
		o, keep = p.withoutKeys(o, func(key string) bool { return key == queueMode }, fmt.Sprintf(
			"it has no effect from RabbitMQ 3.12, and would keep the policy off queue %q, which has type %s on the target", q.Name, q.Type))
	}
	if change, needed := p.target.changeTo(o.Policy()); keep && needed && !p.isOnTarget(o) {
		o, keep = p.changePolicy(o, change)
	}
	// A restore that leaves links alone neither conflicts with the target's nor ends them.
	if found, exists := p.before.Find(o.Key()); exists && !p.settings.RestoreLinks {
		theirs, definition := found.Policy().Definition, o.Policy().Definition.Clone()
		maps.Copy(definition, theirs.Only(keysWhere(theirs, definitions.IsFederation)...))
		o = o.With("definition", definition)
	}
	return o, keep
}

// fitMirroring removes the keys that RabbitMQ 4 refuses. They also kept the policy
// off all but classic queues, so something else must do that now, unless the
// policy has to follow a queue to another type.
func (p *Plan) fitMirroring(o definitions.Object, use policyUse) (definitions.Object, bool) {
	const reason = "RabbitMQ 4 has no mirrored queues; use quorum queues for replication"
	policy := o.Policy()
	removed := keysWhere(policy.Definition, isMirroring)
	rest := policy.Definition.Without(removed...)
	isUseless := len(rest) == 0 && !use.shieldsQueue && !use.shieldsExchange
	if len(removed) == 0 || isUseless || use.retyped != nil || p.isOnTarget(o.With("definition", rest)) {
		return p.withoutKeys(o, isMirroring, reason)
	}

	detail := fmt.Sprintf("removed %q: %s", removed, reason)
	needsExchanges := policy.ApplyTo == "all" && (use.shieldsExchange || slices.ContainsFunc(rest.Keys(), actsOnExchanges))
	switch {
	case policy.Operator && len(rest) == 0:
		rest = rest.With("queue-version", json.Number("2"))
		detail += "; added queue-version 2, which changes nothing, so that the policy still keeps others off its queues"
	case policy.Operator, len(rest) > 0 && !needsExchanges:
	default:
		if !rest.Has(queueMode) {
			rest = rest.With(queueMode, "default")
			detail += "; added queue-mode, which has no effect but that the policy governs the same queues and exchanges"
		}
		p.note(Changed, o.Key(), "%s", detail)
		return o.With("definition", rest), true
	}
	return p.changePolicy(o, policyChange{rest, "classic_queues", detail})
}

// A policyChange takes from a policy a key that only one type of queue has.
type policyChange struct {
	definition definitions.Table
	// applyTo stands for that type.
	applyTo string
	detail  string
}

// changeTo returns the change without which the target would refuse a policy.
func (t target) changeTo(policy definitions.Policy) (change policyChange, needed bool) {
	const notPermitted = "the target does not permit that deprecated key"
	definition := policy.Definition
	limit, _ := definition.Int(deliveryLimit)
	switch {
	case limit < 0 && !t.version.CanLiftDeliveryLimit():
		return policyChange{definition.Without(deliveryLimit), "quorum_queues", "removed delivery-limit: " + unlimitedByDefault}, true
	case !definition.Has(masterLocator) || !t.denied[masterLocators]:
		return policyChange{}, false
	case policy.Operator:
		// An operator policy cannot have the key's successor.
		return policyChange{definition.Without(masterLocator), "classic_queues", "removed queue-master-locator: " + notPermitted}, true
	}
	return policyChange{
		renameLocator(definition, masterLocator, leaderLocator, "balanced"), "classic_queues",
		"replaced queue-master-locator with queue-leader-locator: " + notPermitted,
	}, true
}

// changePolicy keeps the policy on the queues that it had. The key that goes kept
// it off the other types, which must not now get its TTL or length limit. Where
// "apply-to" cannot say that, the policy stays as it is, and the plan refuses it.
func (p *Plan) changePolicy(o definitions.Object, change policyChange) (definitions.Object, bool) {
	policy := o.Policy()
	changed := o.With("definition", change.definition)
	switch {
	case len(change.definition) == 0:
		p.note(LeftOut, o.Key(), "%s; it has no other key", change.detail)
		return o, false
	case policy.ApplyTo == change.applyTo || policy.ApplyTo == "exchanges":
	case policy.ApplyTo == "queues" || policy.ApplyTo == "all":
		needsExchanges := policy.ApplyTo == "all" && slices.ContainsFunc(policy.Definition.Keys(), actsOnExchanges)
		if needsExchanges || !applyToSince[change.applyTo].isIn(p.target.version) {
			return o, true
		}
		changed = changed.With("apply-to", change.applyTo)
		change.detail += fmt.Sprintf("; it now applies to %s, the only queues that it could govern", change.applyTo)
	case slices.Contains(applyTo, policy.ApplyTo):
		p.note(LeftOut, o.Key(), "it has a key that keeps it off all %s, and that the target refuses", policy.ApplyTo)
		return o, false
	}
	p.note(Changed, o.Key(), "%s", change.detail)
	return changed, true
}

func actsOnExchanges(key string) bool { return key == "alternate-exchange" || pluginOf(key) != "" }
