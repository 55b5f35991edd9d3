package topology

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const conflictPath = "restore.on_conflict"

// Plan is what a restore will do to one target. Its changes include those of
// [Prepared]; its problems and warnings are only those that the target causes.
type Plan struct {
	Diff

	prepared *Prepared
	settings config.Restore
	endpoint *amqp091.Client
	target   target

	before, after *definitions.Topology
	// writes are in an order that is safe to stop at any point.
	writes  []definitions.Object
	written map[definitions.Key]bool
}

// NewPlan compares the prepared definitions with the target's. It writes
// nothing, and an error means only that the target could not be read.
func NewPlan(ctx context.Context, endpoint *amqp091.Client, prepared *Prepared, settings config.Restore) (*Plan, error) {
	if endpoint.Management == nil {
		p := &Plan{prepared: prepared}
		if len(prepared.wanted.Objects) > 0 {
			p.refuse("target.management_url", "definitions and queues are created through the management API",
				"set its URL, or turn off restore_definitions and create_missing_queues")
		}
		return p, nil
	}
	t, err := readTarget(ctx, endpoint, prepared)
	if err != nil {
		return nil, fmt.Errorf("read the target's definitions: %w", err)
	}
	p := newPlan(t, prepared, settings)
	p.endpoint = endpoint
	if !t.isAdministrator() {
		return p, p.checkRights(ctx, endpoint)
	}
	return p, nil
}

// Before returns the destination vhosts as they are, or nil without management
// access.
func (p *Plan) Before() *definitions.Topology { return p.before }

// After returns the destination vhosts as they will be, or nil without
// management access.
func (p *Plan) After() *definitions.Topology { return p.after }

// SeesPermissions reports whether Before and After have users and permissions.
func (p *Plan) SeesPermissions() bool { return p.target.isAdministrator() }

// Tags returns the tags that a user will have, if they can be seen.
func (p *Plan) Tags(name string) (tags []string, known bool) {
	switch {
	case p.after == nil:
		return nil, false
	case name == p.target.manager.Name && !p.target.login.IsToken():
		return p.target.manager.Tags, true
	}
	user, known := p.after.User(name)
	return user.Tags, known
}

func newPlan(t target, prepared *Prepared, settings config.Restore) *Plan {
	p := &Plan{
		Diff:     Diff{Changes: slices.Clone(prepared.Changes)},
		prepared: prepared, settings: settings, target: t,
		before: t.current.Topology(), written: map[definitions.Key]bool{},
	}
	wanted := p.withinRights(prepared.wanted)
	p.planAccess(wanted)
	for _, o := range wanted.All(definitions.KindGlobalParameter) {
		p.planParameter(o)
	}
	p.planPolicies(wanted)
	for _, o := range slices.Concat(wanted.All(definitions.KindExchange), wanted.All(definitions.KindQueue)) {
		p.planEndpoint(o)
	}
	for _, o := range wanted.All(definitions.KindBinding) {
		p.planBinding(o)
	}
	// Last, so that a limit cannot stop the queues, and links find theirs in place.
	for _, o := range wanted.All(definitions.KindParameter) {
		p.planParameter(o)
	}

	p.after = t.current.With(p.writes...).Topology()
	p.checkSupport()
	for _, o := range p.writes {
		if o.HasTypedArguments() {
			p.checkTypedBinding(o)
		}
	}
	for _, limit := range slices.Concat(wanted.UncertainBindings(), wanted.Unreadable()) {
		p.warn("%s", limit.Text)
	}
	p.checkGovernance()
	p.checkRings()
	p.warnOfEffects()
	return p
}

// withinRights leaves out what the management login's tags do not let it write.
func (p *Plan) withinRights(wanted *definitions.Document) *definitions.Document {
	var beyond []definitions.Key
	within := wanted.Filter(func(o definitions.Object) bool {
		if p.mayWrite(o) || p.before.Has(o.Key()) {
			return true
		}
		beyond = append(beyond, o.Key())
		p.note(LeftOut, o.Key(), "user %q lacks the tag to create it", p.target.manager.Name)
		return false
	})
	if len(beyond) > 0 {
		p.warn("user %q cannot create %s; policies need the policymaker tag, and the rest the administrator tag",
			p.target.manager.Name, some(beyond))
	}
	return within
}

func (p *Plan) mayWrite(o definitions.Object) bool {
	switch {
	case o.Kind == definitions.KindPolicy || o.IsLink():
		return p.target.isAdministrator() || p.target.manager.Has(management.TagPolicymaker)
	case o.IsEndpoint(), o.Kind == definitions.KindBinding:
		return true
	case o.Kind == definitions.KindVhost:
		// Not left out like the rest: without it nothing can be restored.
		return true
	}
	return p.target.isAdministrator()
}

// reconcile plans to write an object that is new, and notes one that is already
// there. For any other it returns how the target's differs, for the caller to decide.
func (p *Plan) reconcile(o definitions.Object) string {
	found, exists := p.before.Find(o.Key())
	if !exists {
		p.write(o, "")
		return ""
	}
	differences := strings.Join(definitions.Compare(o, found), ", ")
	if differences == "" {
		p.note(Exists, o.Key(), "")
	}
	return differences
}

func (p *Plan) write(o definitions.Object, detail string) {
	key, action := o.Key(), Create
	if p.before.Has(key) {
		action = Overwrite
	}
	p.note(action, key, "%s", cmp.Or(detail, o.Outline()))
	p.writes = append(p.writes, o)
	p.written[key] = true
}

func (p *Plan) willExist(key definitions.Key) bool {
	if p.written[key] || p.before.Has(key) {
		return true
	}
	return key.Kind == definitions.KindExchange && definitions.Builtin(key.Name) && p.written[definitions.VhostKey(key.Vhost)]
}

func (p *Plan) conflict(key definitions.Key, detail, remedy string) {
	p.note(Conflict, key, "%s", detail)
	p.refuse(conflictPath, fmt.Sprintf("%s conflicts with the target: %s", key, detail), remedy)
}

func (p *Plan) planEndpoint(o definitions.Object) {
	if !p.prepared.whole {
		// The rest of the restore reports a missing vhost.
		if p.before.HasVhost(o.Vhost()) && !p.before.Has(o.Key()) {
			p.write(p.fitQueue(o), "")
		}
		return
	}
	o = p.fitQueue(o)
	switch differences := p.reconcile(o); {
	case differences == "":
	case p.settings.OnConflict == config.ConflictKeep:
		p.note(Keep, o.Key(), "%s", differences)
	default:
		p.conflict(o.Key(), differences, fmt.Sprintf(
			"set on_conflict to keep to use the target's, rename it with %s_mapping, or delete it there: it cannot be overwritten", o.Kind))
	}
}

func (p *Plan) planBinding(o definitions.Object) {
	for _, end := range []definitions.Key{o.Binding().From(), o.Binding().To()} {
		if !p.willExist(end) {
			p.note(LeftOut, o.Key(), "%s %q is neither restored nor on the target", end.Kind, end.Name)
			return
		}
	}
	// A binding's key is all of it, so two of one key never differ.
	p.reconcile(o)
}

// planParameter lets the target's value stand: its limits and links are its
// operator's business, and no reason to refuse a restore.
func (p *Plan) planParameter(o definitions.Object) {
	switch differences := p.reconcile(o); {
	case differences == "":
	case p.settings.OnConflict == config.ConflictOverwrite && p.mayWrite(o):
		p.write(o, differences)
	default:
		p.note(Keep, o.Key(), "%s", differences)
		if p.settings.OnConflict != config.ConflictKeep {
			p.warn("%s stays as it is on the target (%s); on_conflict: overwrite lets an administrator replace it", o, differences)
		}
	}
}
