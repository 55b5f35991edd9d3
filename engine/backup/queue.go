package backup

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// queue is a queue or stream on the source.
type queue struct {
	management.Queue

	rules definitions.Rules
	// rulesDoubt says why the rules may not be the broker's, if they may not.
	rulesDoubt string
	events     event.Queue
}

// entry returns the queue's line in the manifest, with nothing captured yet.
func (q queue) entry(status manifest.QueueStatus, why reason.Reason) manifest.Queue {
	return manifest.Queue{
		Name: q.Name, Vhost: q.Vhost, QueueType: q.Type,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments,
		Status: status, Reason: why.Text, ReasonCode: why.Code,
	}
}

// homeIsDown has to come from the listing: over AMQP the broker takes a minute to say so.
func (q queue) homeIsDown() bool { return q.Type == config.Classic && q.State == "down" }

// isReplicated errs towards yes, where the broker names no members.
func (q queue) isReplicated() bool { return len(q.Members) != 1 }

// key names the queue in a checkpoint.
func (q queue) key() string { return manifest.QueueKey(q.Vhost, q.Name) }

func compareQueues(a, b queue) int {
	return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
}
