package companion

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Config says whose companions to keep, and for which queues.
type Config struct {
	ID        ID
	Selection config.Selection
	Journal   config.Journal
	// InOtherShards has the journal's patterns that need not match a queue of this shard.
	InOtherShards []string
	// SettleTime is how long a companion is unbound before its counts are believed. 0 is three of the queue's ticks.
	SettleTime time.Duration
}

// clusterFacts hold for every vhost.
type clusterFacts struct {
	version broker.Version
	login   management.Login
	// setsPolicies means that the management user has the tag for it.
	setsPolicies bool
	// nodes is empty if the user may not list them.
	nodes []string
}

// facts are what one vhost has. Only queues is read for a vhost with nothing to journal.
type facts struct {
	clusterFacts

	vhost  string
	readAt time.Time
	queues map[string]management.Queue
	// bindings has those of the journaled queues and of the companions, by queue.
	bindings  map[string][]management.ListedBinding
	exchanges map[string]management.Exchange
	// policies are the operator's, of both kinds. ownPolicy is the job's, or zero.
	policies  []definitions.Policy
	topology  *definitions.Topology
	ownPolicy policy
	maxQueues int
	limited   bool
	// rejected has the queues for whose companions the broker has lately refused a request.
	rejected map[string]reason.Reason
}

func (f *facts) setPolicies(document *definitions.Document) {
	f.topology, f.policies = document.Topology(), nil
	for _, o := range document.Objects {
		f.policies = append(f.policies, o.Policy())
	}
}

func (f facts) rulesOf(q management.Queue) definitions.Rules {
	return f.topology.Rules(definitions.Queue{Vhost: q.Vhost, Name: q.Name, Type: q.Type, Arguments: definitions.TableOf(q.Arguments)})
}
