package definitions

import (
	"maps"
	"slices"
)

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
