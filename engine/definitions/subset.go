package definitions

import (
	"maps"
	"slices"
)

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
