package topology

import (
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func isTransientQueue(o definitions.Object) bool {
	return o.Kind == definitions.KindQueue && o.Queue().Type == config.Classic && !o.Queue().Durable
}

// isOnTarget reports whether the target has the object just as it is. A broker
// that was upgraded keeps objects that it would no longer let anyone create.
func (p *Plan) isOnTarget(o definitions.Object) bool {
	found, exists := p.before.Find(o.Key())
	return exists && len(definitions.Compare(o, found)) == 0
}

// fitQueue adapts a queue that this target would refuse, or misread, as it is.
func (p *Plan) fitQueue(o definitions.Object) definitions.Object {
	if o.Kind != definitions.KindQueue || p.isOnTarget(o) {
		return o
	}
	if p.target.denied[transientQueues] && isTransientQueue(o) {
		p.note(Changed, o.Key(), "made durable: the target does not permit transient queues")
		o = o.With("durable", true)
	}
	for _, name := range o.Queue().Arguments.Keys() {
		if reason := p.target.reasonToRemove(o.Queue(), name); reason != "" {
			p.note(Changed, o.Key(), "removed %s: %s", name, reason)
			o = o.With("arguments", o.Queue().Arguments.Without(name))
		}
	}
	return p.fitLocatorValue(p.fitLocatorArgument(o))
}

// reasonToRemove says why a queue must lose an argument, or returns "". Only an
// argument whose absence means the same on this target is removed.
func (t target) reasonToRemove(q definitions.Queue, name string) string {
	key, isSetting := strings.CutPrefix(name, "x-")
	number, _ := q.Arguments.Int(name)
	owner, isReserved := reservedArguments[key]
	switch {
	case !isSetting:
	case key == "queue-version" && number == 1 && t.version.AtLeast(4, 3):
		return "RabbitMQ " + t.version.String() + " has no version 1 queues"
	case key == deliveryLimit && number < 0 && q.Type == config.Quorum && !t.version.CanLiftDeliveryLimit():
		return unlimitedByDefault
	case isReserved && owner != q.Type && t.version.AtLeast(4, 3):
		return "RabbitMQ " + t.version.String() + " has this setting only for " + string(owner) + " queues"
	}
	return ""
}

// fitLocatorArgument gives a classic queue's locator the name that the target takes.
func (p *Plan) fitLocatorArgument(o definitions.Object) definitions.Object {
	q := o.Queue()
	from, to, spread := "x-"+masterLocator, "x-"+leaderLocator, "balanced"
	if !p.target.version.AtLeast(4, 0) {
		from, to, spread = to, from, "min-masters"
	} else if !p.target.denied[masterLocators] {
		return o
	}
	if q.Type != config.Classic || !q.Arguments.Has(from) {
		return o
	}
	p.note(Changed, o.Key(), "replaced %s with %s, the name that the target takes; applications must declare the queue with that name too", from, to)
	return o.With("arguments", renameLocator(q.Arguments, from, to, spread))
}

// fitLocatorValue replaces a strategy that RabbitMQ 4 takes and RabbitMQ 3 does not.
func (p *Plan) fitLocatorValue(o definitions.Object) definitions.Object {
	const name = "x-" + masterLocator
	q := o.Queue()
	if p.target.version.AtLeast(4, 0) || q.Type != config.Classic || !q.Arguments.Has(name) || locatorBefore4.accepts(q.Arguments[name]) {
		return o
	}
	arguments := renameLocator(q.Arguments, name, name, "min-masters")
	p.note(Changed, o.Key(), "set %s to %s, the nearest strategy that RabbitMQ 3 has", name, arguments[name])
	return o.With("arguments", arguments)
}

// renameLocator moves a locator to another key, unless that key is set already.
// RabbitMQ 4 takes all the strategies that spread queues over nodes for one.
func renameLocator(settings definitions.Table, from, to, spread string) definitions.Table {
	renamed := settings.Without(from)
	if renamed.Has(to) {
		return renamed
	}
	switch settings.Text(from) {
	case "balanced", "min-masters", "least-leaders", "random":
		return renamed.With(to, spread)
	default:
		return renamed.With(to, "client-local")
	}
}
