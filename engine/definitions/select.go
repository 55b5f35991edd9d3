package definitions

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// SelectionPath is the setting that [Document.Select]'s errors point at.
const SelectionPath = "restore.definitions_selection"

// Select returns part of the document.
//
// Vhosts alone select everything in them, and the users with permissions there.
// Queues bring every exchange and binding that routes to them. Exchanges bring
// the bindings whose two ends are kept, and a super stream its partitions.
//
// A name that matches nothing is a [config.FieldError]; the document is then
// what the other names select.
func (d *Document) Select(s config.DefinitionsSelection) (*Document, error) {
	errs := unmatched("vhosts", KindVhost, s.Vhosts, d.Vhosts(), nil)
	scope := d
	if len(s.Vhosts) > 0 {
		scope = d.OnlyVhosts(s.Vhosts)
	}
	if len(s.Queues)+len(s.Exchanges) == 0 {
		return scope, errors.Join(errs...)
	}
	errs = append(errs, unmatched("queues", KindQueue, s.Queues, scope.Names(KindQueue), d.Names(KindQueue))...)
	errs = append(errs, unmatched("exchanges", KindExchange, s.Exchanges, scope.Names(KindExchange), d.Names(KindExchange))...)

	named := map[Kind]map[string]bool{KindQueue: setOf(s.Queues), KindExchange: setOf(s.Exchanges)}
	return scope.Around(func(k Key) bool { return named[k.Kind][k.Name] }), errors.Join(errs...)
}

func unmatched(setting string, kind Kind, wanted, inScope, anywhere []string) []error {
	var errs []error
	exists := setOf(inScope)
	for _, name := range wanted {
		if exists[name] {
			continue
		}
		problem := fmt.Sprintf("the definitions have no %s %q; %s", kind, name,
			config.Suggest(name, inScope, "give an exact name, without wildcards, or remove it"))
		if slices.Contains(anywhere, name) {
			problem = fmt.Sprintf("%s %q is outside the selected vhosts; add its vhost, or remove the name", kind, name)
		}
		errs = append(errs, &config.FieldError{Path: SelectionPath + "." + setting, Problem: problem})
	}
	return errs
}

// Names returns, sorted, the names of one kind in any vhost. Exchanges include
// the built-in ones.
func (d *Document) Names(kind Kind) []string {
	names := map[string]bool{}
	for _, o := range d.All(kind) {
		names[o.Name()] = true
	}
	if kind == KindExchange {
		for name := range builtinExchanges {
			names[name] = true
		}
		delete(names, "")
	}
	return slices.Sorted(maps.Keys(names))
}

// OnlyVhosts returns what is in the given vhosts, and the users with
// permissions there.
func (d *Document) OnlyVhosts(vhosts []string) *Document {
	selected, users := setOf(vhosts), map[string]bool{}
	for _, o := range d.Objects {
		if selected[o.Vhost()] && o.IsPermission() {
			users[o.Name()] = true
		}
	}
	return d.Filter(func(o Object) bool { return selected[o.Vhost()] || o.Kind == KindUser && users[o.Name()] })
}

// WithoutQueues returns the document without some queues and their bindings.
func (d *Document) WithoutQueues(drop func(Key) bool) *Document {
	return d.Filter(func(o Object) bool {
		switch {
		case o.Kind == KindQueue:
			return !drop(o.Key())
		case o.Kind == KindBinding && o.Binding().DestinationType == KindQueue:
			return !drop(o.Binding().To())
		}
		return true
	})
}

// Around returns the picked queues and exchanges with what they need to work as
// they did: the exchanges that route to the queues, alternate exchanges, the
// bindings among all these, the policies in force on them, and their vhosts.
func (d *Document) Around(pick func(Key) bool) *Document {
	t := d.Topology()
	routes := d.routes(t)

	var queues, exchanges []Key
	for _, key := range routes.nodes {
		switch {
		case !pick(key):
		case key.Kind == KindQueue:
			queues = append(queues, key)
		default:
			exchanges = append(exchanges, key)
			queues = append(queues, t.Partitions(key)...)
		}
	}
	fed := reachable(queues, routes.feeders)
	kept := reachable(slices.AppendSeq(exchanges, maps.Keys(fed)), routes.alternates)

	for _, key := range slices.Collect(maps.Keys(kept)) {
		kept[VhostKey(key.Vhost)] = true
		for _, p := range t.InForce(key) {
			kept[p.Key()] = true
		}
	}
	return d.Filter(func(o Object) bool {
		if o.Kind == KindBinding {
			return kept[o.Binding().From()] && kept[o.Binding().To()]
		}
		return kept[o.Key()]
	})
}

// InForce returns the policies of both kinds that govern a queue or exchange.
func (t *Topology) InForce(key Key) []Policy {
	var policies []Policy
	if o, ok := t.Find(key); ok && key.Kind == KindQueue {
		rules := t.Rules(o.Queue())
		policies = []Policy{rules.Policy, rules.Operator}
	} else if ok && key.Kind == KindExchange {
		policies = []Policy{t.ExchangePolicy(o.Exchange())}
	}
	return slices.DeleteFunc(policies, func(p Policy) bool { return p.Name == "" })
}

// Partitions returns the streams of a super stream, and nothing for any other
// exchange.
func (t *Topology) Partitions(exchange Key) []Key {
	if x, ok := t.Exchange(exchange.Vhost, exchange.Name); !ok || !x.IsSuperStream() {
		return nil
	}
	var partitions []Key
	for _, b := range t.bindings[exchange] {
		if b.DestinationType == KindQueue {
			partitions = append(partitions, b.To())
		}
	}
	return partitions
}

// routes is the graph that messages travel on.
type routes struct {
	nodes []Key
	// feeders has the exchanges that send to a node, by a binding or as their
	// alternate exchange.
	feeders    map[Key][]Key
	alternates map[Key][]Key
}

func (d *Document) routes(t *Topology) routes {
	r := routes{feeders: map[Key][]Key{}, alternates: map[Key][]Key{}}
	nodes := map[Key]bool{}
	for _, o := range d.Objects {
		switch o.Kind {
		case KindQueue, KindExchange:
			nodes[o.Key()] = true
		case KindBinding:
			// Built-in exchanges appear nowhere else.
			b := o.Binding()
			nodes[b.From()], nodes[b.To()] = true, true
			r.feeders[b.To()] = append(r.feeders[b.To()], b.From())
		default:
		}
	}
	for key := range nodes {
		r.nodes = append(r.nodes, key)
		x, found := t.Exchange(key.Vhost, key.Name)
		if !found || key.Kind != KindExchange {
			continue
		}
		if name, ok := t.AlternateExchange(x); ok {
			alternate := ExchangeKey(key.Vhost, name)
			r.alternates[key] = []Key{alternate}
			r.feeders[alternate] = append(r.feeders[alternate], key)
		}
	}
	return r
}

func reachable(start []Key, edges map[Key][]Key) map[Key]bool {
	reached := map[Key]bool{}
	for pending := slices.Clone(start); len(pending) > 0; {
		key := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !reached[key] {
			reached[key] = true
			pending = append(pending, edges[key]...)
		}
	}
	return reached
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
