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

// Defining returns the document with all the queues, each of its given type. One
// that has since been deleted or replaced brings what routed to it in earlier.
func (d *Document) Defining(queues []Queue, earlier *Document) *Document {
	undefined := map[Key]bool{}
	var objects []Object
	for _, q := range d.Undefined(queues) {
		undefined[q.Key()] = true
		objects = append(objects, q.Object())
	}
	routes := earlier.Around(func(key Key) bool { return undefined[key] })
	routes.Header = d.Header
	return routes.With(d.Objects...).With(objects...)
}
