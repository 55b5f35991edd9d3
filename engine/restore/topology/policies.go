package topology

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// planPolicies goes from the highest priority down, as the writes will: a broad
// limit written before the policy that exempts a queue would trim it meanwhile.
func (p *Plan) planPolicies(wanted *definitions.Document) {
	guard, uses := newGuard(p.target, p.before), p.policyUses()
	for _, kind := range []definitions.Kind{definitions.KindPolicy, definitions.KindOperatorPolicy} {
		policies := wanted.All(kind)
		slices.SortStableFunc(policies, func(a, b definitions.Object) int { return definitions.ByPriority(a.Policy(), b.Policy()) })
		for _, o := range policies {
			if o, keep := p.fitPolicy(o, uses[o.Key()]); keep {
				p.planPolicy(o, guard)
			}
		}
	}
}

func (p *Plan) planPolicy(o definitions.Object, guard *guard) {
	key, differences := o.Key(), ""
	if p.before.Has(key) {
		if differences = p.reconcile(o); differences == "" {
			return
		}
		if p.settings.OnConflict == config.ConflictKeep {
			p.note(Keep, key, "%s", differences)
			return
		}
		if p.settings.OnConflict != config.ConflictOverwrite || !p.mayWrite(o) {
			p.conflict(key, differences, "set on_conflict to keep, or to overwrite with a login that may set such policies")
			return
		}
	}

	harms := guard.admit(o.Policy())
	if len(harms) == 0 {
		p.write(o, differences)
		return
	}
	detail := "it could discard messages from what is already there: " + some(harms)
	if p.settings.OnConflict == config.ConflictKeep {
		p.note(LeftOut, key, "%s", detail)
		return
	}
	p.conflict(key, detail, "set on_conflict to keep to restore without it, or set the policy on the target yourself if that loss is intended")
}
