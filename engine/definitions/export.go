package definitions

import "slices"

// Undefined returns the queues that the document lacks, or has with another type.
func (d *Document) Undefined(queues []Queue) []Queue {
	defined := d.Filter(func(o Object) bool { return o.Kind == KindQueue }).Topology()
	return slices.DeleteFunc(slices.Clone(queues), func(q Queue) bool {
		found, ok := defined.Queue(q.Vhost, q.Name)
		return ok && found.Type == q.Type
	})
}

// Defining returns the document with all the queues, each of its given type. A queue
// that was since deleted or replaced gets its routes from the earlier document.
func (d *Document) Defining(queues []Queue, earlier *Document) *Document {
	undefined := map[Key]bool{}
	var objects []Object
	for _, q := range d.Undefined(queues) {
		undefined[q.Key()] = true
		objects = append(objects, q.Object())
	}
	routes := earlier.Subset(func(key Key) bool { return undefined[key] })
	routes.Header = d.Header
	return routes.With(d.Objects...).With(objects...)
}

// Importable returns a broker's definitions with queue types pinned, and without
// the id that must stay one cluster's own. It drops objects that refer to what
// an import will not create: an export is not atomic, so some objects lack their vhost,
// user or queue.
func (d *Document) Importable() (kept *Document, dropped []Key) {
	t := d.Topology()
	isCreated := func(key Key) bool {
		o, found := t.Find(key)
		return key.IsReservedExchange() || found && (key.Kind != KindQueue || !o.Queue().Exclusive && !Reserved(key.Name))
	}
	kept = &Document{Header: d.Header}
	for _, o := range d.Objects {
		switch {
		case o.Fields.Flag("exclusive"), o.Key().IsReservedExchange(), o.IsIdentity() && o.Name() == "internal_cluster_id":
		case slices.ContainsFunc(o.dependencies(), func(key Key) bool { return !isCreated(key) }):
			dropped = append(dropped, o.Key())
		default:
			o, _ = o.Pinned()
			kept.Objects = append(kept.Objects, o)
		}
	}
	return kept, dropped
}
