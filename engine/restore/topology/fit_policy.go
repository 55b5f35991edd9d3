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

// policy adapts a policy to this target, and reports whether any of it is left.
func (f fitter) policy(o definitions.Object, use policyUse) (definitions.Object, bool) {
	keep := true
	if f.target.Version.AtLeast(4, 0) {
		o, keep = f.mirroring(o, use)
	}
	if q := use.retyped; keep && q != nil && q.Type != config.Classic && f.target.Version.AtLeast(3, 12) && !f.isOnTarget(o) {
		o, keep = f.withoutKeys(o, func(key string) bool { return key == queueMode }, fmt.Sprintf(
			"it has no effect from RabbitMQ 3.12, and would stop the policy from applying to queue %q, which has type %s on the target", q.Name, q.Type))
	}
	if change, needed := f.target.changeTo(o.Policy()); keep && needed && !f.isOnTarget(o) {
		o, keep = f.changePolicy(o, change)
	}
	// A restore that leaves links alone must neither conflict with the target's federation keys nor remove them.
	if found, exists := f.before.Find(o.Key()); exists && !f.restoresLinks {
		theirs, definition := found.Policy().Definition, o.Policy().Definition.Clone()
		maps.Copy(definition, theirs.Only(theirs.KeysWhere(definitions.IsFederation)...))
		o = o.With("definition", definition)
	}
	return o, keep
}

// mirroring removes the keys that RabbitMQ 4 refuses. They also limited the policy
// to classic queues, so something else must do that now, unless the
// policy has to follow a queue to another type.
func (f fitter) mirroring(o definitions.Object, use policyUse) (definitions.Object, bool) {
	const reason = "RabbitMQ 4 has no mirrored queues; use quorum queues for replication"
	policy := o.Policy()
	removed := policy.Definition.KeysWhere(isMirroring)
	rest := policy.Definition.Without(removed...)
	isUseless := len(rest) == 0 && !use.overridesOnQueue && !use.overridesOnExchange
	if len(removed) == 0 || isUseless || use.retyped != nil || f.isOnTarget(o.With("definition", rest)) {
		return f.withoutKeys(o, isMirroring, reason)
	}

	detail := fmt.Sprintf("removed %q: %s", removed, reason)
	needsExchanges := policy.ApplyTo == "all" && (use.overridesOnExchange || slices.ContainsFunc(rest.Keys(), actsOnExchanges))
	switch {
	case policy.Operator && len(rest) == 0:
		rest = rest.With("queue-version", json.Number("2"))
		detail += "; added queue-version 2, which changes nothing, so that the policy still overrides other policies on its queues"
	case policy.Operator, len(rest) > 0 && !needsExchanges:
	default:
		if !rest.Has(queueMode) {
			rest = rest.With(queueMode, "default")
			detail += "; added queue-mode, which only keeps the policy applying to the same queues and exchanges"
		}
		f.note(Changed, o.Key(), "%s", detail)
		return o.With("definition", rest), true
	}
	return f.changePolicy(o, policyChange{rest, "classic_queues", detail})
}

// A policyChange removes from a policy a key that only one type of queue has.
type policyChange struct {
	definition definitions.Table
	// applyTo stands for that type.
	applyTo string
	detail  string
}

// changeTo returns the change without which the target would refuse a policy.
func (t Target) changeTo(policy definitions.Policy) (change policyChange, needed bool) {
	const notPermitted = "the target does not permit that deprecated key"
	definition := policy.Definition
	limit, _ := definition.Int(deliveryLimit)
	switch {
	case limit < 0 && !t.Version.CanLiftDeliveryLimit():
		return policyChange{definition.Without(deliveryLimit), "quorum_queues", "removed delivery-limit: " + unlimitedByDefault}, true
	case !definition.Has(masterLocator) || !t.denies(masterLocators):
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

// changePolicy keeps the policy on the queues that it had. The removed key excluded
// the other queue types, which must not now get its TTL or length limit. Where
// "apply-to" cannot say that, the policy stays as it is, and the plan refuses it.
func (f fitter) changePolicy(o definitions.Object, change policyChange) (definitions.Object, bool) {
	policy := o.Policy()
	changed := o.With("definition", change.definition)
	switch {
	case len(change.definition) == 0:
		f.note(LeftOut, o.Key(), "%s; it has no other key", change.detail)
		return o, false
	case policy.ApplyTo == change.applyTo || policy.ApplyTo == "exchanges":
	case policy.ApplyTo == "queues" || policy.ApplyTo == "all":
		needsExchanges := policy.ApplyTo == "all" && slices.ContainsFunc(policy.Definition.Keys(), actsOnExchanges)
		if needsExchanges || !applyToSince[change.applyTo].isIn(f.target.Version) {
			return o, true
		}
		changed = changed.With("apply-to", change.applyTo)
		change.detail += fmt.Sprintf("; it now applies to %s, the only queues that it could affect", change.applyTo)
	case slices.Contains(applyTo, policy.ApplyTo):
		f.note(LeftOut, o.Key(), "it has a key that the target refuses, and that stops it from applying to any %s", policy.ApplyTo)
		return o, false
	}
	f.note(Changed, o.Key(), "%s", change.detail)
	return changed, true
}

func actsOnExchanges(key string) bool { return key == "alternate-exchange" || pluginOf(key) != "" }
