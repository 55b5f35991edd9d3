package topology

import (
	"maps"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func isTransientQueue(o definitions.Object) bool {
	return o.Kind == definitions.KindQueue && !o.Queue().Durable
}

// fitQueue adapts a queue that this target would refuse as it is.
func (p *Plan) fitQueue(o definitions.Object) definitions.Object {
	if found, exists := p.before.Find(o.Key()); o.Kind != definitions.KindQueue || exists && len(definitions.Compare(o, found)) == 0 {
		return o
	}
	if p.target.durableOnly && isTransientQueue(o) {
		p.note(Changed, o.Key(), "made durable: the target does not permit transient queues")
		o = o.With("durable", true)
	}
	arguments := o.Queue().Arguments
	if version, set := arguments.Int("x-queue-version"); set && version == 1 && p.target.version.AtLeast(4, 3) {
		p.note(Changed, o.Key(), "removed x-queue-version: RabbitMQ %s has no version 1 queues", p.target.version)
		o = o.With("arguments", arguments.Without("x-queue-version"))
	}
	return o
}

func isMirroring(key string) bool { return strings.HasPrefix(key, "ha-") }

// fitPolicy adapts a policy to this target, and reports whether any of it is left.
func (p *Plan) fitPolicy(o definitions.Object) (definitions.Object, bool) {
	if p.target.version.AtLeast(4, 0) {
		var keep bool
		if o, keep = p.withoutKeys(o, isMirroring, "RabbitMQ 4 has no mirrored queues; use quorum queues for replication"); !keep {
			return o, false
		}
	}
	// A restore that leaves links alone neither conflicts with the target's nor ends them.
	if found, exists := p.before.Find(o.Key()); exists && !p.settings.RestoreLinks {
		theirs, definition := found.Policy().Definition, o.Policy().Definition.Clone()
		maps.Copy(definition, theirs.Only(keysWhere(theirs, definitions.IsFederation)...))
		o = o.With("definition", definition)
	}
	return o, true
}
