package topology

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// Stage is a part of a plan's writes. A restore has other work between them.
type Stage int

// The stages, in their order.
const (
	// Access ends before the first queue: vhosts and logins then exist, so queues can be claimed.
	Access Stage = 1 << iota
	// Queues is the rest, but for links.
	Queues
	// Links are shovels and federation, which move messages as soon as they are written.
	Links
)

// Only returns the plan with just the writes of the given stages.
func (p *Plan) Only(stages Stage) *Plan {
	part, stage := *p, Access
	part.writes = nil
	for _, o := range p.writes {
		if o.Kind == definitions.KindQueue {
			stage = Queues
		}
		if o.IsLink() && stages&Links != 0 || !o.IsLink() && stages&stage != 0 {
			part.writes = append(part.writes, o)
		}
	}
	return &part
}

// CreatesQueuesIn reports whether the plan adds a queue to the vhost.
func (p *Plan) CreatesQueuesIn(vhost string) bool {
	return slices.ContainsFunc(p.writes, func(o definitions.Object) bool { return o.Kind == definitions.KindQueue && o.Vhost() == vhost })
}
