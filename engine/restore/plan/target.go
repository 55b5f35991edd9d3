package plan

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// destinationCheck finds the vhosts and queues that get messages, as they will be on the target.
type destinationCheck targetCheck

// run reports whether the target could be inspected.
func (c destinationCheck) run() bool {
	refused, mayLogIn := c.planVhosts()
	if !mayLogIn {
		return false
	}
	if c.target.Err != nil {
		c.refuse("target", c.target.Err.Error(), "")
		return false
	}
	for _, q := range c.work.Queues {
		c.placeQueue(q, refused[q.Target.Vhost])
	}
	return true
}

// Budget is how many connections one task may use. The other half of a limit is
// for claims, for connections that the broker still counts, and for applications.
func (l UserLimits) Budget() int {
	// A connection has a channel for requests and one to publish on; another may be idle.
	const channelsPerConnection = 3
	budget := math.MaxInt
	if most, limited := l.Values["max-connections"]; limited {
		budget = most / 2
	}
	if most, limited := l.Values["max-channels"]; limited {
		budget = min(budget, most/2/channelsPerConnection)
	}
	return max(1, budget)
}

// planVhosts returns the vhosts that the user will not be able to connect to.
func (c destinationCheck) planVhosts() (refused map[string]bool, mayLogIn bool) {
	refused, c.work.Vhosts = map[string]bool{}, map[string]Destination{}
	defs := &c.target.Definitions
	for _, q := range c.work.Queues {
		name := q.Target.Vhost
		vhost, planned := c.work.Vhosts[name]
		if !planned {
			facts := c.target.Vhosts[name]
			if facts.LoginRefused && !defs.creates(definitions.UserKey(c.target.User)) {
				c.refuse("target", facts.Closed.Error(), "")
				return nil, false
			}
			if defs.After != nil && defs.After.HasVhost(name) {
				vhost.Topology = defs.After
				if permission, shown := defs.After.Permission(c.target.User, name); shown {
					vhost.Permission = &permission
				}
				c.fitConnections(name)
			}
			vhost.OpensLater = facts.Closed != nil
			refused[name] = vhost.OpensLater && !c.admitClosed(name, facts.Closed)
		}
		if defs.creates(definitions.QueueKey(name, q.Target.Name)) {
			_, vhost.LimitsQueues = defs.Before.VhostLimit(name, "max-queues")
		}
		c.work.Vhosts[name] = vhost
	}
	return refused, true
}

func (d *Definitions) creates(key definitions.Key) bool {
	return d.After != nil && d.After.Has(key) && !d.Before.Has(key)
}

// fitConnections keeps to half of a vhost's limit, as [UserLimits.Budget] does.
func (c destinationCheck) fitConnections(vhost string) {
	// The broker counts the claim, the publisher, and a connection that has just been closed.
	const least = 3
	most, limited := c.target.Definitions.After.VhostLimit(vhost, "max-connections")
	if !limited {
		return
	}
	c.work.Connections, c.work.MayWiden = min(c.work.Connections, int(max(1, most/2))), false
	if most < least {
		c.refuse("", fmt.Sprintf("vhost %q has a max-connections of %d, and a restore needs %d", vhost, most, least),
			"set a higher limit on the target's vhost, which the restore then keeps")
	}
}

// admitClosed reports whether the definitions will open a closed vhost, and refuses it if not.
func (c destinationCheck) admitClosed(vhost string, cause error) bool {
	defs, user := &c.target.Definitions, c.target.User
	switch {
	case defs.creates(definitions.Permission{Vhost: vhost, User: user}.Object().Key()):
		return true
	case defs.creates(definitions.VhostKey(vhost)) && !defs.After.Has(definitions.UserKey(user)):
		return true // A login from LDAP or OAuth has its rights from there.
	case defs.After != nil && !defs.After.HasVhost(vhost) && defs.SeesPermissions:
		c.refuse("restore.vhost_mapping", fmt.Sprintf("vhost %q is missing on the target", vhost),
			"create the vhost, restore the definitions too, or map the vhost to another with vhost_mapping")
	default:
		c.refuse("target.amqp_url", cause.Error(), "")
	}
	return false
}

// placeQueue sets whether the target queue exists, and what governs it.
func (c destinationCheck) placeQueue(q *Queue, vhostRefused bool) {
	after := c.work.Vhosts[q.Target.Vhost].Topology
	if c.work.willHave(q) {
		queue, _ := after.Queue(q.Target.Vhost, q.Target.Name)
		q.Rules = after.Rules(queue)
	}
	switch {
	case vhostRefused:
		q.Refused = true
	case after != nil && !c.target.Definitions.Before.Has(definitions.QueueKey(q.Target.Vhost, q.Target.Name)):
		q.Before.Presence = Absent
	default:
		if q.Before = c.target.Queues[q.Target].Depth; q.Before.NotStream {
			q.Rules.Queue.Type = config.Classic
		}
		checkUsable(c.Findings, q, c.target.User)
	}
}

func (w *Work) willHave(q *Queue) bool {
	after := w.Vhosts[q.Target.Vhost].Topology
	return after != nil && after.Has(definitions.QueueKey(q.Target.Vhost, q.Target.Name))
}

func checkUsable(found *Findings, q *Queue, user string) {
	switch q.Before.Presence {
	case Forbidden:
		// From 4.2.6 even a passive declare needs a permission.
		found.refuse("target.amqp_url",
			fmt.Sprintf("user %q lacks the permission to count the messages in queue %s: %v", user, q.Target, q.Before.Err),
			"grant that user read permission on the queue. RabbitMQ 4.2.6 and 4.3.0 need configure permission instead")
	case Unusable:
		found.refuse("restore.queue_mapping", fmt.Sprintf("queue %s cannot be used: %v", q.Target, q.Before.Err),
			"close the connection that owns the queue, or start its node. Otherwise restore into another queue with queue_mapping")
	default:
		return
	}
	q.Refused = true
}

// checkURLVhost catches the belief that the URL's vhost is where messages go.
func (c destinationCheck) checkURLVhost() {
	named := c.target.URLVhost
	if _, getsQueues := c.work.Vhosts[named]; named == "/" || len(c.work.Queues) == 0 || getsQueues {
		return
	}
	destinations := slices.Sorted(maps.Keys(c.work.Vhosts))
	c.refuse("restore.vhost_mapping",
		fmt.Sprintf("the target's URL names vhost %q, but the messages would go to %q", named, destinations[:min(len(destinations), MaxNames)]),
		fmt.Sprintf("set vhost_mapping: {%q: %q} to restore there, or take the vhost out of the URL", c.work.Queues[0].Source.Vhost, named))
}

func (c destinationCheck) listUnchecked() {
	if len(c.work.Queues) > 0 && c.target.Definitions.After == nil {
		c.skip("the target queues' types, limits and policies, without management access. Those in the backup are assumed")
		if c.settings.PublishMode == config.PublishExchange {
			c.skip("the target's bindings, without management access. Messages that came through an exchange go through a private exchange")
		}
	}
	notCounted := targetsOf(c.work.Queues, func(q *Queue) bool { return q.Before.Presence == NotCounted && !q.Refused })
	if len(notCounted) > 0 {
		c.skip("the depths of queues that the restoring user cannot see until the definitions are restored: " + Enumerate(notCounted))
	}
}
