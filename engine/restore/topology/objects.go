package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// draft collects a plan's writes, and gives each a line in the diff.
type draft struct {
	*Diff

	before  *definitions.Topology
	writes  []definitions.Object
	written map[definitions.Key]bool
}

// withinTags leaves out the objects that the manager's tags do not let it write.
func (d *draft) withinTags(wanted *definitions.Document, manager Manager) *definitions.Document {
	var forbidden []definitions.Key
	within := wanted.Filter(func(o definitions.Object) bool {
		if manager.mayWrite(o) || d.before.Has(o.Key()) {
			return true
		}
		forbidden = append(forbidden, o.Key())
		d.note(LeftOut, o.Key(), "user %q lacks the tag to create it", manager.Name)
		return false
	})
	if len(forbidden) > 0 {
		d.Warn("user %q may not create %s. Give the user the policymaker tag for policies, or the administrator tag for everything",
			manager.Name, Enumerate(forbidden))
	}
	return within
}

// reconcile writes an object that is new, and notes one that is already there.
// If the target's object differs, it says how, and the caller must decide.
func (d *draft) reconcile(o definitions.Object) (detail string, differs bool) {
	found, exists := d.before.Find(o.Key())
	if !exists {
		d.write(o, "")
		return "", false
	}
	differences := definitions.Compare(o, found)
	if len(differences) == 0 {
		d.note(Exists, o.Key(), "")
	}
	return strings.Join(differences, ", "), len(differences) > 0
}

func (d *draft) write(o definitions.Object, detail string) {
	key, action := o.Key(), Create
	if d.before.Has(key) {
		action = Overwrite
	}
	d.note(action, key, "%s", cmp.Or(detail, o.Outline()))
	d.writes = append(d.writes, o)
	d.written[key] = true
}

func (d *draft) willExist(key definitions.Key) bool {
	return d.written[key] || d.before.Has(key) ||
		key.Kind == definitions.KindExchange && definitions.Builtin(key.Name) && d.written[definitions.VhostKey(key.Vhost)]
}

func (d *draft) conflict(key definitions.Key, detail, remedy string) {
	d.note(Conflict, key, "%s", detail)
	d.Refuse("restore.on_conflict", fmt.Sprintf("%s conflicts with the target: %s", key, detail), remedy)
}

// objectPlanner plans the objects that on_conflict applies to: all but vhosts, users and permissions.
type objectPlanner struct {
	*draft

	fit         fitter
	manager     Manager
	onConflict  config.ConflictRule
	onlyMissing bool
	changes     map[definitions.Key]queueChange
}

// planPolicies comes first, so that no queue is ever without its policy.
func (p objectPlanner) planPolicies(wanted *definitions.Document, guard policyGuard, uses map[definitions.Key]policyUse) {
	for _, o := range wanted.All(definitions.KindGlobalParameter) {
		p.parameter(o)
	}
	for _, kind := range []definitions.Kind{definitions.KindPolicy, definitions.KindOperatorPolicy} {
		// A broad limit that was written before the policy that exempts a queue would trim that queue meanwhile.
		policies := wanted.All(kind)
		slices.SortStableFunc(policies, func(a, b definitions.Object) int { return definitions.ByPriority(a.Policy(), b.Policy()) })
		for _, o := range policies {
			if o, keep := p.fit.policy(o, uses[o.Key()]); keep {
				p.policy(o, guard)
			}
		}
	}
}

func (p objectPlanner) planResources(wanted *definitions.Document) {
	for _, o := range slices.Concat(wanted.All(definitions.KindExchange), wanted.All(definitions.KindQueue)) {
		p.resource(o)
	}
	for _, o := range wanted.All(definitions.KindBinding) {
		p.binding(o)
	}
	// Parameters come last, so that no limit stops the queues, and links find their queues.
	for _, o := range wanted.All(definitions.KindParameter) {
		p.parameter(o)
	}
}

func (p objectPlanner) policy(o definitions.Object, guard policyGuard) {
	key, detail := o.Key(), ""
	if p.before.Has(key) {
		var differs bool
		switch detail, differs = p.reconcile(o); {
		case !differs:
			return
		case p.onConflict == config.ConflictKeep:
			p.note(Keep, key, "%s", detail)
			return
		case p.onConflict != config.ConflictOverwrite || !p.manager.mayWrite(o):
			p.conflict(key, detail, "set on_conflict to keep to use the target's policy, or to overwrite with a login that may set such policies")
			return
		}
	}
	const discards = "it could discard messages from existing queues: "
	switch losses := guard.addIfSafe(o.Policy()); {
	case len(losses) == 0:
		p.write(o, detail)
	case p.onConflict == config.ConflictKeep:
		p.note(LeftOut, key, "%s", discards+Enumerate(losses))
	default:
		p.conflict(key, discards+Enumerate(losses),
			"set on_conflict to keep to restore without the policy, or set the policy on the target yourself if you accept that loss")
	}
}

func (p objectPlanner) resource(o definitions.Object) {
	var detail string
	switch {
	case !p.onlyMissing:
		detail, _ = p.reconcile(p.fit.queue(o))
	case p.before.Has(o.Key()):
		detail = p.unmetChange(o.Key())
	case p.before.HasVhost(o.Vhost()): // The rest of the restore reports a missing vhost.
		p.write(p.fit.queue(o), "")
	}
	if detail != "" && p.onConflict == config.ConflictKeep {
		p.note(Keep, o.Key(), "%s", detail)
	} else if detail != "" {
		p.conflict(o.Key(), detail, fmt.Sprintf("the target's %s cannot be overwritten. "+
			"Set on_conflict to keep to use it as it is, choose another name with %[1]s_mapping, or delete it on the target", o.Kind))
	}
}

// unmetChange says how a queue that the target has already is not what queue_types and queue_arguments ask for, or returns "".
func (p objectPlanner) unmetChange(key definitions.Key) string {
	c, isChanged := p.changes[key]
	found, exists := p.before.Queue(key.Vhost, key.Name)
	if !isChanged || !exists {
		return ""
	}
	fit := p.fit
	fit.Diff = new(Diff) // Only a write notes how it was fitted.
	c.to = fit.queue(c.to.Object()).Queue()
	return strings.Join(c.differences(found), ", ")
}

func (p objectPlanner) binding(o definitions.Object) {
	for _, end := range []definitions.Key{o.Binding().From(), o.Binding().To()} {
		if !p.willExist(end) {
			p.note(LeftOut, o.Key(), "%s %q is neither restored nor on the target", end.Kind, end.Name)
			return
		}
	}
	// A binding's key has all its fields, so two bindings with one key never differ.
	p.reconcile(o)
}

// parameter never refuses a restore, because the target's limits and links are its operator's choice.
func (p objectPlanner) parameter(o definitions.Object) {
	switch detail, differs := p.reconcile(o); {
	case !differs:
	case p.onConflict == config.ConflictOverwrite && p.manager.mayWrite(o):
		p.write(o, detail)
	default:
		p.note(Keep, o.Key(), "%s", detail)
		if p.onConflict != config.ConflictKeep {
			p.Warn("%s stays as it is on the target (%s). To replace it, set on_conflict to overwrite and use an administrator's login", o, detail)
		}
	}
}
