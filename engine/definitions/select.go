package definitions

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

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
	return scope.Subset(func(k Key) bool { return named[k.Kind][k.Name] }), errors.Join(errs...)
}

func unmatched(setting string, kind Kind, wanted, inScope, anywhere []string) []error {
	var errs []error
	exists := setOf(inScope)
	for _, name := range wanted {
		if exists[name] {
			continue
		}
		problem := fmt.Sprintf("the definitions have no %s %q. Give an exact name, without wildcards", kind, name)
		if nearest, found := config.Nearest(name, inScope); found {
			problem = fmt.Sprintf("the definitions have no %s %q. Did you mean %q?", kind, name, nearest)
		}
		if slices.Contains(anywhere, name) {
			problem = fmt.Sprintf("%s %q is outside the selected vhosts. Add its vhost, or remove the name", kind, name)
		}
		errs = append(errs, &config.FieldError{Path: "restore.definitions_selection." + setting, Problem: problem})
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

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// Subset returns the picked queues and exchanges with what they need to work as
// they did: the exchanges that route to the queues, alternate exchanges, the
// bindings among all these, the policies in force on them, and their vhosts.
func (d *Document) Subset(pick func(Key) bool) *Document {
	t, resources := d.Topology(), map[Key]bool{}
	// sources has the exchanges that send to a resource, by a binding or as their alternate exchange.
	sources, alternates := map[Key][]Key{}, map[Key][]Key{}
	for _, o := range d.Objects {
		if o.IsResource() {
			resources[o.Key()] = true
		} else if o.Kind == KindBinding {
			// Built-in exchanges appear only in bindings.
			b := o.Binding()
			resources[b.From()], resources[b.To()] = true, true
			sources[b.To()] = append(sources[b.To()], b.From())
		}
	}
	var queues, exchanges []Key
	for key := range resources {
		if x, found := t.Find(key); found && key.Kind == KindExchange {
			if name, ok := t.AlternateExchange(x.Exchange()); ok {
				alternate := ExchangeKey(key.Vhost, name)
				alternates[key] = []Key{alternate}
				sources[alternate] = append(sources[alternate], key)
			}
		}
		if key.Kind == KindQueue && pick(key) {
			queues = append(queues, key)
		} else if key.Kind == KindExchange && pick(key) {
			exchanges = append(exchanges, key)
			queues = append(queues, t.Partitions(key)...)
		}
	}
	kept := reachable(slices.AppendSeq(exchanges, maps.Keys(reachable(queues, sources))), alternates)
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
