package plan

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// planTarget makes the part of the plan that depends on the live broker.
func (b *builder) planTarget(progress Progress) {
	b.plan.Target = new(b.target.Cluster)
	b.work.Definitions = b.target.Definitions.Writes
	limits := b.target.UserLimits
	b.work.Connections, b.work.ChannelsToSpare = limits.Budget(), limits.Known && limits.Channels == nil
	refused, mayLogIn := b.planVhosts()
	if !mayLogIn {
		return
	}
	if b.target.Fault != nil {
		b.refuse("target", b.target.Fault.Error(), "")
		return
	}
	for _, q := range b.work.Queues {
		b.placeQueue(q, refused[q.Target.Vhost])
	}
	b.resume(progress)
	if b.checkFinished() {
		return
	}
	b.plan.Changes = b.target.Definitions.Changes
	b.adopt(b.target.Definitions.Diff)
	if fault := b.target.RollbackFault; fault != nil {
		b.refuse("restore.rollback_path", "the snapshot of the target's definitions cannot be saved: "+fault.Error(),
			"set rollback_path to a writable local directory")
	}
	b.checkURLVhost()
	b.listUnchecked()
	b.checkClaims(b.work.Queues)
	b.checkDepths()
	pending := Filter(b.work.Queues, (*Queue).Pending)
	b.planStreams(pending)
	b.checkLimits(pending)
	b.checkRights(Filter(pending, func(q *Queue) bool { return !q.Start.ViaStreamProtocol }))
}

// Budget is how many connections one task may use. The other half of a limit is
// for claims, for connections that the broker still counts, and for applications.
func (l UserLimits) Budget() int {
	// A connection has a channel for requests and one to publish on; another may be idle.
	const channelsPerConnection = 3
	budget := math.MaxInt
	if l.Connections != nil {
		budget = *l.Connections / 2
	}
	if l.Channels != nil {
		budget = min(budget, *l.Channels/2/channelsPerConnection)
	}
	return max(1, budget)
}

// planVhosts returns the vhosts that the user will never get into.
func (b *builder) planVhosts() (refused map[string]bool, mayLogIn bool) {
	refused, b.work.Vhosts = map[string]bool{}, map[string]Destination{}
	defs := &b.target.Definitions
	for _, q := range b.work.Queues {
		name := q.Target.Vhost
		vhost, planned := b.work.Vhosts[name]
		if !planned {
			facts := b.target.Vhosts[name]
			if facts.LoginRefused && !defs.creates(definitions.UserKey(b.target.User)) {
				b.refuse("target", facts.Closed.Error(), "")
				return nil, false
			}
			if defs.After != nil && defs.After.HasVhost(name) {
				vhost.Topology = defs.After
				b.fitConnections(name)
			}
			vhost.OpensLater = facts.Closed != nil
			refused[name] = vhost.OpensLater && !b.admitClosed(name, facts.Closed)
		}
		if defs.creates(definitions.QueueKey(name, q.Target.Name)) {
			_, vhost.LimitsQueues = defs.Before.VhostLimit(name, "max-queues")
		}
		b.work.Vhosts[name] = vhost
	}
	return refused, true
}

func (d *Definitions) creates(key definitions.Key) bool {
	return d.After != nil && d.After.Has(key) && !d.Before.Has(key)
}

// fitConnections keeps to half of a vhost's limit, as [UserLimits.Budget] does.
func (b *builder) fitConnections(vhost string) {
	// A claim, a publisher, and one that has just been closed.
	const least = 3
	most, limited := b.target.Definitions.After.VhostLimit(vhost, "max-connections")
	if !limited {
		return
	}
	b.work.Connections = min(b.work.Connections, int(max(1, most/2)))
	if most < least {
		b.refuse("", fmt.Sprintf("vhost %q has a max-connections of %d, and a restore needs %d", vhost, most, least),
			"set a higher limit on the target's vhost, which the restore then keeps")
	}
}

// admitClosed reports whether the definitions will open a closed vhost, and refuses it if not.
func (b *builder) admitClosed(vhost string, cause error) bool {
	defs, user := &b.target.Definitions, b.target.User
	switch {
	case defs.creates(definitions.Permission{Vhost: vhost, User: user}.Object().Key()):
		return true
	case defs.creates(definitions.VhostKey(vhost)) && !defs.After.Has(definitions.UserKey(user)):
		return true // A login from LDAP or OAuth has its rights from there.
	case defs.After != nil && !defs.After.HasVhost(vhost) && defs.SeesPermissions:
		b.refuse("restore.vhost_mapping", fmt.Sprintf("vhost %q is missing on the target", vhost),
			"create it, restore the definitions too, or map it to another with vhost_mapping")
	default:
		b.refuse("target.amqp_url", cause.Error(), "")
	}
	return false
}

// placeQueue sets whether the target queue exists, and what governs it.
func (b *builder) placeQueue(q *Queue, vhostRefused bool) {
	after := b.work.Vhosts[q.Target.Vhost].Topology
	if b.willHave(q) {
		queue, _ := after.Queue(q.Target.Vhost, q.Target.Name)
		q.Rules = after.Rules(queue)
	}
	switch {
	case vhostRefused:
		q.Refused = true
	case after != nil && !b.target.Definitions.Before.Has(definitions.QueueKey(q.Target.Vhost, q.Target.Name)):
		q.Before.Presence = Absent
	default:
		if q.Before = b.target.Queues[q.Target].Depth; q.Before.NotStream {
			q.Rules.Queue.Type = config.Classic
		}
		b.checkUsable(q)
	}
}

func (b *builder) willHave(q *Queue) bool {
	after := b.work.Vhosts[q.Target.Vhost].Topology
	return after != nil && after.Has(definitions.QueueKey(q.Target.Vhost, q.Target.Name))
}

func (b *builder) checkUsable(q *Queue) {
	switch q.Before.Presence {
	case Forbidden:
		// From 4.2.6 even a passive declare needs a permission.
		b.refuse("target.amqp_url",
			fmt.Sprintf("user %q lacks the permission to count the messages in queue %s: %v", b.target.User, q.Target, q.Before.Obstacle),
			"grant that user read on the queue; RabbitMQ 4.2.6 and 4.3.0 need configure instead")
	case Unusable:
		b.refuse("restore.queue_mapping", fmt.Sprintf("queue %s cannot be used: %v", q.Target, q.Before.Obstacle),
			"clear that on the target, or restore into another queue with queue_mapping")
	default:
		return
	}
	q.Refused = true
}

// checkURLVhost catches the belief that the URL's vhost is where messages go.
func (b *builder) checkURLVhost() {
	named := b.target.URLVhost
	if _, getsQueues := b.work.Vhosts[named]; named == "/" || len(b.work.Queues) == 0 || getsQueues {
		return
	}
	destinations := slices.Sorted(maps.Keys(b.work.Vhosts))
	b.refuse("restore.vhost_mapping",
		fmt.Sprintf("the target's URL names vhost %q, but the messages would go to %q", named, destinations[:min(len(destinations), MaxNames)]),
		fmt.Sprintf("set vhost_mapping: {%q: %q} to restore there, or take the vhost out of the URL", b.work.Queues[0].Source.Vhost, named))
}

func (b *builder) listUnchecked() {
	if len(b.work.Queues) > 0 && b.target.Definitions.After == nil {
		b.skip("the target queues' types, limits and policies, without management access; those in the backup are assumed")
		if b.settings.PublishMode == config.PublishExchange {
			b.skip("the target's bindings, without management access; messages that came by an exchange go by a private one")
		}
	}
	var unseen []QueueName
	for _, q := range b.work.Queues {
		if q.Before.Presence == Unseen && !q.Refused {
			unseen = append(unseen, q.Target)
		}
	}
	if len(unseen) > 0 {
		b.skip("the depths of queues that the restoring user cannot see until the definitions are restored: " + Enumerate(unseen))
	}
}
