package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const (
	typesPath     = "restore.queue_types"
	argumentsPath = "restore.queue_arguments"
)

// queueChange is what queue_types and queue_arguments do to one queue.
type queueChange struct {
	// source is the queue's name in the backup, which the settings go by.
	source string
	// from and to have the target's names.
	from, to definitions.Queue
	// named has the arguments that the user gave. One that is nil is removed.
	named definitions.Table
}

func (c queueChange) retypes() bool { return c.from.Type != c.to.Type }

// names reports whether the user set or removed an argument, and so has decided what becomes of it.
func (c queueChange) names(key string) bool {
	_, isNamed := c.named["x-"+key]
	return isNamed
}

// differences lists how a queue on the target lacks what was asked for. Nothing else is compared.
func (c queueChange) differences(found definitions.Queue) []string {
	asked := func(q definitions.Queue) definitions.Object {
		return definitions.Queue{Type: q.Type, Arguments: q.Arguments.Only(c.named.Keys()...)}.Object()
	}
	if !c.retypes() {
		found.Type = c.to.Type
	}
	return definitions.Compare(asked(c.to), asked(found))
}

// changeQueues applies queue_types and queue_arguments to the wanted queues. Both documents have the backup's names.
func (p *Prepared) changeQueues(source, chosen *definitions.Document, settings config.Restore) {
	if !settings.ChangesQueues() {
		return
	}
	if p.onlyMissing && !settings.CreateMissingQueues {
		p.Refuse("restore.create_missing_queues", "queue_types and queue_arguments change the queues that a restore creates, and this restore creates none",
			"restore a backup's definitions, or set create_missing_queues")
		return
	}
	all, selected := source.All(definitions.KindQueue), chosen.All(definitions.KindQueue)
	types := newPatterns(&p.Diff, typesPath, settings.QueueTypes, withoutStreams(&p.Diff, all, settings.QueueTypes), selected)
	arguments := newPatterns(&p.Diff, argumentsPath, settings.QueueArguments, all, selected)
	warnOfUnknownArguments(&p.Diff, settings.QueueArguments, all)

	wanted := p.Wanted.Topology()
	p.changes = map[definitions.Key]queueChange{}
	var changed []definitions.Object
	for _, original := range selected {
		o, isWanted := wanted.Find(p.Mapping.Key(original.Key()))
		if !isWanted {
			continue
		}
		c := queueChange{source: original.Name(), from: o.Queue(), to: o.Queue(), named: namedArguments(arguments, original.Name())}
		if newType, found := choice(types, original.Name(), "type", func(t config.QueueType) (config.QueueType, bool) { return t, c.from.Type != config.Stream }); found {
			c.to.Type = newType
		}
		if details := c.apply(); len(details) > 0 {
			p.note(Changed, o.Key(), "%s", strings.Join(details, "; "))
			changed = append(changed, definitions.Object{Kind: o.Kind, Fields: merged(o.Fields, c.to.Object().Fields)})
		}
		if c.retypes() || len(c.named) > 0 {
			p.changes[o.Key()] = c
		}
	}
	p.Wanted = p.Wanted.With(changed...)
	p.sourceQueues = (&definitions.Document{Objects: all}).Map(p.Mapping).Objects
}

// apply completes c.to, which has its new type already, and describes each difference.
func (c *queueChange) apply() (details []string) {
	if c.retypes() {
		details = c.retype()
	}
	for _, name := range c.named.Keys() {
		switch was, value := c.to.Arguments[name], c.named[name]; {
		case value == nil && was != nil:
			c.to.Arguments, details = c.to.Arguments.Without(name), append(details, "removed "+name)
		case value != nil && value != was:
			c.to.Arguments, details = c.to.Arguments.With(name, value), append(details, "set "+c.named.Only(name).JSON())
		}
	}
	return details
}

// Queue returns a queue of the target as queue_types and queue_arguments want it, if they apply to that queue.
func (p *Prepared) Queue(vhost, name string) (definitions.Queue, bool) {
	c, isChanged := p.changes[definitions.QueueKey(vhost, name)]
	return c.to, isChanged
}

func merged(base, over definitions.Table) definitions.Table {
	table := base.Clone()
	maps.Copy(table, over)
	return table
}

func namedArguments(arguments patterns[config.Arguments], queue string) definitions.Table {
	named := definitions.Table{}
	for _, pattern := range arguments.matching(queue) {
		named = merged(named, definitions.TableOf(arguments.values[pattern]))
	}
	for _, name := range named.Keys() {
		named[name], _ = choice(arguments, queue, name, func(given config.Arguments) (any, bool) {
			value, isGiven := definitions.TableOf(given)[name]
			return value, isGiven
		})
	}
	return named
}

// withoutStreams returns the queues whose type can change. A wildcard passes over a stream, and its own name is refused.
func withoutStreams(d *Diff, queues []definitions.Object, types map[string]config.QueueType) []definitions.Object {
	return slices.DeleteFunc(slices.Clone(queues), func(o definitions.Object) bool {
		isStream := o.Queue().Type == config.Stream
		if _, isNamed := types[o.Name()]; isNamed && isStream {
			d.Refuse(typesPath, fmt.Sprintf("%s is a stream, whose type cannot be changed", o), "remove its name")
		}
		return isStream
	})
}

// warnOfUnknownArguments catches a misspelt name, which a broker would store and ignore.
func warnOfUnknownArguments(d *Diff, given map[string]config.Arguments, queues []definitions.Object) {
	inUse := map[string]bool{}
	for _, key := range slices.Concat(policyKeys, slices.Collect(maps.Keys(argumentRules))) {
		inUse["x-"+key] = true
	}
	for _, o := range queues {
		for name := range o.Queue().Arguments {
			inUse[name] = true
		}
	}
	known := slices.Sorted(maps.Keys(inUse))
	for _, pattern := range slices.Sorted(maps.Keys(given)) {
		arguments := definitions.TableOf(given[pattern])
		for _, name := range arguments.KeysWhere(func(name string) bool { return !inUse[name] }) {
			d.Warn("%s: neither RabbitMQ nor any queue in the backup has an argument %q; %s", argumentsPath, name, config.Suggest(name, known, "check its spelling"))
		}
		// The broker accepts any value for this argument, and then falls back on its default.
		if name := "x-" + deliveryLimit; arguments.Has(name) && !anyWhole.accepts(arguments[name]) {
			d.Refuse(argumentsPath, fmt.Sprintf("the value of %s for %q is not a whole number", name, pattern), "correct the value, and put quotes only around strings")
		}
	}
}
