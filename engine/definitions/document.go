// Package definitions selects, renames and compares RabbitMQ definitions. It
// works on the broker's own JSON, keeps the keys it does not know, and talks to
// no broker. No function changes the document that it is given.
package definitions

import (
	"encoding/json"
	"maps"
	"slices"
)

// Document is a set of definitions.
type Document struct {
	// Header has the top-level keys that are not lists of objects.
	Header  Table
	Objects []Object
	// Companions counts each vhost's companion queues. They are no objects, but count against a limit on queues.
	Companions map[string]int64
}

// All returns the objects of one kind.
func (d *Document) All(kind Kind) []Object {
	return d.Filter(func(o Object) bool { return o.Kind == kind }).Objects
}

// Filter returns the document with only the objects that keep accepts.
func (d *Document) Filter(keep func(Object) bool) *Document {
	kept := &Document{Header: d.Header, Companions: d.Companions}
	for _, o := range d.Objects {
		if keep(o) {
			kept.Objects = append(kept.Objects, o)
		}
	}
	return kept
}

// With returns the document with more objects. Each replaces any of its key.
func (d *Document) With(objects ...Object) *Document {
	replaced := make(map[Key]bool, len(objects))
	for _, o := range objects {
		replaced[o.Key()] = true
	}
	merged := d.Filter(func(o Object) bool { return !replaced[o.Key()] })
	merged.Objects = append(merged.Objects, objects...)
	return merged
}

// Vhosts returns, sorted, every vhost that is defined or has an object in it.
func (d *Document) Vhosts() []string {
	names := map[string]bool{}
	for _, o := range d.Objects {
		names[o.Vhost()] = true
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}

// LacksVhost reports whether this is the export of a single vhost, whose
// objects do not say which.
func (d *Document) LacksVhost() bool { return slices.ContainsFunc(d.Objects, Object.lacksVhost) }

// InVhost puts the objects that name no vhost into the given one.
func (d *Document) InVhost(name string) *Document {
	placed := &Document{Header: d.Header.Without("metadata", "description", "limits")}
	// The export of a single vhost describes it at the top level.
	if metadata := d.Header.Table("metadata"); metadata != nil {
		placed.Objects = append(placed.Objects, normalise(Object{KindVhost, Table{"name": name, "metadata": metadata}}))
	}
	for _, o := range d.Objects {
		if o.lacksVhost() {
			o = o.With("vhost", name)
		}
		placed.Objects = append(placed.Objects, o)
	}
	return placed
}

// Redact returns the document without anything that may hold a secret. Users go
// altogether: importing one that has no hash would clear its password.
func (d *Document) Redact() *Document {
	redacted := d.Filter(func(o Object) bool { return !o.Secret() })
	redacted.Header = d.Header.Only("rabbit_version", "rabbitmq_version")
	return redacted
}

// JSON returns the document in the form that the broker imports.
func (d *Document) JSON() ([]byte, error) {
	sections := map[string][]Table{}
	for _, o := range d.Objects {
		section := schemas[o.Kind].section
		sections[section] = append(sections[section], o.wireForm())
	}
	top := d.Header.Clone()
	for _, s := range schemas {
		top[s.section] = append([]Table{}, sections[s.section]...)
	}
	return json.Marshal(top)
}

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
