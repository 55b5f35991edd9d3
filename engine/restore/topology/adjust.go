package topology

import (
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// adjust leaves out what no target should get, and pins the types of queues.
func adjust(d *Diff, doc *definitions.Document, restoreLinks, notePins bool) *definitions.Document {
	const linkReason = "it would connect to other brokers at once; set restore_links to restore it"
	adjusted := &definitions.Document{Header: doc.Header}
	pinned := map[string]int{}
	for _, o := range doc.Objects {
		keep := false
		switch {
		case o.IsIdentity():
			d.note(LeftOut, o.Key(), "the target keeps its own identity")
		case o.IsLink() && !restoreLinks:
			d.note(LeftOut, o.Key(), linkReason)
		case o.IsResource() && definitions.Reserved(o.Name()):
			d.note(LeftOut, o.Key(), "only the broker may create an object of this name; %s_mapping can give it another", o.Kind)
		case o.Kind == definitions.KindBinding && o.Name() == "":
			d.note(LeftOut, o.Key(), "the default exchange takes no bindings")
		case o.IsPolicy() && !restoreLinks:
			o, keep = d.withoutKeys(o, definitions.IsFederation, linkReason)
		case o.Kind == definitions.KindVhost && o.Fields.Table("metadata")["default_queue_type"] == "":
			// An empty default type means none, and most releases refuse it.
			o, keep = o.With("metadata", o.Fields.Table("metadata").Without("default_queue_type")), true
		default:
			keep = true
		}
		if !keep {
			continue
		}
		o, wasUntyped := o.Pinned()
		if wasUntyped && notePins {
			pinned[o.Vhost()]++
		}
		adjusted.Objects = append(adjusted.Objects, o)
	}

	for _, vhost := range slices.Sorted(maps.Keys(pinned)) {
		d.note(Changed, definitions.VhostKey(vhost),
			"x-queue-type is pinned on the queues that have none (%d), so that the target's default type cannot change them", pinned[vhost])
	}
	for _, section := range doc.UnknownSections() {
		d.Warn("the definitions have a list %q, which RabbitMQ ignores unless a plugin imports it. Check its spelling", section)
	}
	return adjusted
}

// withoutKeys removes some keys from a policy, and reports whether any key is left:
// a broker refuses an empty policy.
func (d *Diff) withoutKeys(policy definitions.Object, unwanted func(string) bool, reason string) (definitions.Object, bool) {
	definition := policy.Policy().Definition
	removed := definition.KeysWhere(unwanted)
	switch len(removed) {
	case 0:
		return policy, true
	case len(definition):
		d.note(LeftOut, policy.Key(), "it has only %q: %s", removed, reason)
		return policy, false
	}
	d.note(Changed, policy.Key(), "removed %q: %s", removed, reason)
	return policy.With("definition", definition.Without(removed...)), true
}
