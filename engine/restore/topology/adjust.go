package topology

import (
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// adjust leaves out what no target should get, and pins the types of queues.
func (p *Prepared) adjust(doc *definitions.Document, settings config.Restore) *definitions.Document {
	const linkReason = "it would connect to other brokers at once; set restore_links to restore it"
	adjusted := &definitions.Document{Header: doc.Header}
	pinned := map[string]int{}
	for _, o := range doc.Objects {
		keep := false
		switch {
		case o.IsIdentity():
			p.note(LeftOut, o.Key(), "the target keeps its own identity")
		case o.IsLink() && !settings.RestoreLinks:
			p.note(LeftOut, o.Key(), linkReason)
		case o.IsEndpoint() && definitions.Reserved(o.Name()):
			p.note(LeftOut, o.Key(), "only the broker may create an object of this name; %s_mapping can give it another", o.Kind)
		case o.Kind == definitions.KindBinding && o.Name() == "":
			p.note(LeftOut, o.Key(), "the default exchange takes no bindings")
		case o.IsPolicy() && !settings.RestoreLinks:
			o, keep = p.withoutKeys(o, definitions.IsFederation, linkReason)
		case o.Kind == definitions.KindVhost:
			o, keep = withoutEmptyDefaultType(o), true
		default:
			keep = true
		}
		if !keep {
			continue
		}
		o, wasUntyped := o.Pinned()
		if wasUntyped && p.whole {
			pinned[o.Vhost()]++
		}
		adjusted.Objects = append(adjusted.Objects, o)
	}

	for _, vhost := range slices.Sorted(maps.Keys(pinned)) {
		p.note(Changed, definitions.VhostKey(vhost),
			"x-queue-type is pinned on the queues that have none (%d), so that the target's default type cannot change them", pinned[vhost])
	}
	for _, section := range doc.UnknownSections() {
		p.warn("the definitions have a list %q that RabbitMQ does not import unless a plugin does; check its spelling", section)
	}
	return adjusted
}

// withoutEmptyDefaultType removes a default queue type that means none, and that most releases refuse.
func withoutEmptyDefaultType(vhost definitions.Object) definitions.Object {
	if metadata := vhost.Fields.Table("metadata"); metadata["default_queue_type"] == "" {
		return vhost.With("metadata", metadata.Without("default_queue_type"))
	}
	return vhost
}

// withoutKeys removes some keys from a policy, and reports whether any is left:
// a broker refuses an empty one.
func (d *Diff) withoutKeys(policy definitions.Object, unwanted func(string) bool, reason string) (definitions.Object, bool) {
	definition := policy.Policy().Definition
	removed := keysWhere(definition, unwanted)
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

func keysWhere(t definitions.Table, match func(string) bool) []string {
	return slices.DeleteFunc(t.Keys(), func(key string) bool { return !match(key) })
}
