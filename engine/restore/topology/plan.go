// Package topology decides what a restore does to the target's definitions. It
// does no I/O.
//
// [Prepare] works out from the backup alone what should exist, and [Compare]
// plans the writes that a target needs. Package brokerio reads the target and
// makes the writes. A plan finds an earlier run's writes already there.
package topology

import (
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// Plan is what a restore will do to one target. Its changes include those of
// [Prepared]. Its problems and warnings are only those that the target causes.
type Plan struct {
	Diff

	Prepared *Prepared
	Target   Target
	// Writes are in an order that is safe to stop at any point.
	Writes []definitions.Object

	states states
}

// states is the destination vhosts before and after a plan's writes.
type states struct {
	before, after *definitions.Topology
	written       map[definitions.Key]bool
}

// Compare plans the writes that give the target the prepared definitions.
func Compare(prepared *Prepared, target Target, settings config.Restore) *Plan {
	p := &Plan{Prepared: prepared, Target: target}
	if target.Current == nil {
		if len(prepared.Wanted.Objects) > 0 {
			p.Refuse("target.management_url", "the restore cannot create definitions or queues without the management API",
				"set management_url, or turn off restore_definitions and create_missing_queues")
		}
		return p
	}
	p.Changes = slices.Clone(prepared.Changes)
	d := &draft{Diff: &p.Diff, before: target.Current.Topology(), written: map[definitions.Key]bool{}}
	wanted := d.withinTags(prepared.Wanted, target.Manager)
	access := accessPlanner{draft: d, target: target, receiving: prepared.receiving, overwriteUsers: settings.OverwriteUsers}
	access.plan(wanted, prepared.Vhosts)
	objects := objectPlanner{
		draft: d, manager: target.Manager, onConflict: settings.OnConflict, onlyMissing: prepared.onlyMissing, changes: prepared.changes,
		fit: fitter{Diff: &p.Diff, target: target, before: d.before, restoresLinks: settings.RestoreLinks},
	}
	guard := newPolicyGuard(target, d.before)
	objects.planPolicies(wanted, guard, prepared.policyUses(d.before))
	origins := changePlanner{objects, prepared, target, guard}.plan()
	objects.planResources(wanted)

	p.Writes, p.states = d.writes, states{d.before, target.Current.With(d.writes...).Topology(), d.written}
	checkSupport(&p.Diff, target, p.states, p.Writes)
	for _, limit := range slices.Concat(wanted.UncertainBindings(), wanted.Unreadable()) {
		p.Warn("%s", limit.Text)
	}
	if prepared.intended != nil {
		policyCheck{p.states, prepared.intended, origins, target.Version}.run(&p.Diff, resourceKeys(prepared.Wanted), !prepared.onlyMissing)
	}
	warnOfRings(&p.Diff, prepared.rings, d.before)
	p.Warnings = append(p.Warnings, p.states.sideEffects(target.Current, p.Writes, prepared.renamed)...)
	return p
}

// Before returns the destination vhosts as they are, or nil without management access.
func (p *Plan) Before() *definitions.Topology { return p.states.before }

// After returns the destination vhosts as they will be, or nil without management access.
func (p *Plan) After() *definitions.Topology { return p.states.after }

// SeesPermissions reports whether Before and After have users and permissions.
func (p *Plan) SeesPermissions() bool { return p.Target.Manager.IsAdministrator }

// Tags returns the tags that a user will have, if they can be seen.
func (p *Plan) Tags(name string) (tags []string, known bool) {
	switch manager := p.Target.Manager; {
	case p.After() == nil:
		return nil, false
	case name == manager.Name && !manager.IsToken:
		return manager.Tags, true
	}
	user, known := p.After().User(name)
	return user.Tags, known
}

// Stage is a part of a plan's writes. A restore has other work between the stages.
type Stage int

const (
	// Access ends before the first queue: vhosts and logins then exist, so queues can be claimed.
	Access Stage = 1 << iota
	// Queues is the rest, except for links.
	Queues
	// Links are shovels and federation, which move messages as soon as they are written.
	Links
)

// Only returns the plan with just the writes of the given stages.
func (p *Plan) Only(stages Stage) *Plan {
	part, stage := *p, Access
	part.Writes = nil
	for _, o := range p.Writes {
		if o.Kind == definitions.KindQueue {
			stage = Queues
		}
		if o.IsLink() && stages&Links != 0 || !o.IsLink() && stages&stage != 0 {
			part.Writes = append(part.Writes, o)
		}
	}
	return &part
}

// SavesRollback reports whether the writes must follow a saved [Plan.Snapshot].
func (p *Plan) SavesRollback() bool { return len(p.Writes) > 0 && !p.Prepared.onlyMissing }

// Snapshot returns the destination vhosts as they were, in a form that a broker
// imports. An object that may hold a secret is there only if the plan overwrites it.
func (p *Plan) Snapshot() ([]byte, error) {
	snapshot, _ := p.Target.Current.Importable()
	return snapshot.Filter(func(o definitions.Object) bool { return !o.Secret() || p.states.written[o.Key()] }).JSON()
}

// Verify compares the writes with the target's definitions afterwards. It also
// returns the missing objects that the broker was free to remove by itself.
func (p *Plan) Verify(current *definitions.Topology) (mismatches []Finding, expired []definitions.Key) {
	for _, o := range p.Writes {
		found, exists := current.Find(o.Key())
		switch {
		case !exists && mayExpire(p.After(), o):
			expired = append(expired, o.Key())
			continue
		case !exists:
			mismatches = append(mismatches, Finding{o.Key(), "it is missing"})
			continue
		case o.Kind == definitions.KindUser && !o.Fields.Has("password_hash") && !found.HasStockHashing():
			// A plugin made the hash, so it cannot be checked.
			o = o.With("password", nil).With("password_hash", found.Fields["password_hash"])
		}
		if differences := definitions.Compare(o, found); len(differences) > 0 {
			mismatches = append(mismatches, Finding{o.Key(), strings.Join(differences, ", ")})
		}
	}
	return mismatches, expired
}

func mayExpire(t *definitions.Topology, o definitions.Object) bool {
	if o.Kind == definitions.KindBinding {
		o, _ = t.Find(o.Binding().To())
	}
	if o.Kind == definitions.KindQueue {
		_, expires := t.Rules(o.Queue()).Limit("expires")
		return expires
	}
	value := o.Fields.Table("value")
	return o.Component() == definitions.ComponentShovel && (value.Has("src-delete-after") || value.Has("delete-after"))
}
