package topology

import (
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// fitter adapts queues and policies to what the target accepts, and notes each change.
type fitter struct {
	*Diff

	target        Target
	before        *definitions.Topology
	restoresLinks bool
}

func isTransientQueue(o definitions.Object) bool {
	return o.Kind == definitions.KindQueue && o.Queue().Type == config.Classic && !o.Queue().Durable
}

// isOnTarget reports whether the target has the object just as it is. A broker
// that was upgraded keeps objects that it would no longer let anyone create.
func (f fitter) isOnTarget(o definitions.Object) bool {
	found, exists := f.before.Find(o.Key())
	return exists && len(definitions.Compare(o, found)) == 0
}

// queue adapts a queue that this target would refuse, or misread, as it is.
func (f fitter) queue(o definitions.Object) definitions.Object {
	if o.Kind != definitions.KindQueue || f.isOnTarget(o) {
		return o
	}
	if f.target.denies(transientQueues) && isTransientQueue(o) {
		f.note(Changed, o.Key(), "made durable: the target does not permit transient queues")
		o = o.With("durable", true)
	}
	for _, name := range o.Queue().Arguments.Keys() {
		if reason := f.target.reasonToRemove(o.Queue(), name); reason != "" {
			f.note(Changed, o.Key(), "removed %s: %s", name, reason)
			o = o.With("arguments", o.Queue().Arguments.Without(name))
		}
	}
	return f.locatorValue(f.locatorArgument(o))
}

// reasonToRemove says why a queue must lose an argument, or returns "". Only an
// argument whose absence means the same on this target is removed.
func (t Target) reasonToRemove(q definitions.Queue, name string) string {
	key, isSetting := strings.CutPrefix(name, "x-")
	number, _ := q.Arguments.Int(name)
	owner, isReserved := reservedArguments[key]
	switch {
	case !isSetting:
	case key == "queue-version" && number == 1 && t.Version.AtLeast(4, 3):
		return "RabbitMQ " + t.Version.String() + " has no version 1 queues"
	case key == deliveryLimit && number < 0 && q.Type == config.Quorum && !t.Version.CanLiftDeliveryLimit():
		return unlimitedByDefault
	case isReserved && owner != q.Type && t.Version.AtLeast(4, 3):
		return "RabbitMQ " + t.Version.String() + " has this setting only for " + string(owner) + " queues"
	}
	return ""
}

// locatorArgument gives a classic queue's locator the name that the target accepts.
func (f fitter) locatorArgument(o definitions.Object) definitions.Object {
	q := o.Queue()
	from, to, spread := "x-"+masterLocator, "x-"+leaderLocator, "balanced"
	if !f.target.Version.AtLeast(4, 0) {
		from, to, spread = to, from, "min-masters"
	} else if !f.target.denies(masterLocators) {
		return o
	}
	if q.Type != config.Classic || !q.Arguments.Has(from) {
		return o
	}
	f.note(Changed, o.Key(), "replaced %s with %s, the name that the target accepts; applications must declare the queue with that name too", from, to)
	return o.With("arguments", renameLocator(q.Arguments, from, to, spread))
}

// locatorValue replaces a strategy that RabbitMQ 4 accepts and RabbitMQ 3 does not.
func (f fitter) locatorValue(o definitions.Object) definitions.Object {
	const name = "x-" + masterLocator
	q := o.Queue()
	if f.target.Version.AtLeast(4, 0) || q.Type != config.Classic || !q.Arguments.Has(name) || locatorBefore4.accepts(q.Arguments[name]) {
		return o
	}
	arguments := renameLocator(q.Arguments, name, name, "min-masters")
	f.note(Changed, o.Key(), "set %s to %s, the nearest strategy that RabbitMQ 3 has", name, arguments[name])
	return o.With("arguments", arguments)
}

// renameLocator moves a locator to another key, unless that key is set already.
// RabbitMQ 4 treats all the strategies that spread queues over nodes as the same.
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
