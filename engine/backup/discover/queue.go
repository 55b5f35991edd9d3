package discover

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Queue is a queue or stream on the broker.
type Queue struct {
	management.Queue

	Rules definitions.Rules
	// RulesDoubt says why Rules may differ from the broker's, or is empty.
	RulesDoubt string
	Events     event.Queue
}

// NewEntry returns the queue's entry in the manifest, with nothing captured yet.
func (q Queue) NewEntry(status manifest.QueueStatus, why reason.Reason) manifest.Queue {
	return manifest.Queue{
		Name: q.Name, Vhost: q.Vhost, QueueType: q.Type,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments,
		Status: status, Reason: why.Text, ReasonCode: why.Code,
	}
}

// NodeIsDown has to come from the listing: over AMQP the broker takes a minute to say so.
func (q Queue) NodeIsDown() bool { return q.Type == config.Classic && q.State == "down" }

// IsStream reports whether reading leaves the messages in place.
func (q Queue) IsStream() bool { return q.Type == config.Stream }

// IsReplicated is also true where the broker names no members, which is the safe answer.
func (q Queue) IsReplicated() bool { return len(q.Members) != 1 }

// Key names the queue in a checkpoint.
func (q Queue) Key() string { return manifest.QueueKey(q.Vhost, q.Name) }

// KeyOf returns the Key of an entry's queue.
func KeyOf(entry manifest.Queue) string { return manifest.QueueKey(entry.Vhost, entry.Name) }

// DefinitionOf returns an entry's queue as it was declared when it was read.
func DefinitionOf(entry manifest.Queue) definitions.Queue {
	return definitions.Queue{
		Vhost: entry.Vhost, Name: entry.Name, Type: entry.QueueType,
		Durable: entry.Durable, AutoDelete: entry.AutoDelete, Arguments: definitions.TableOf(entry.Arguments),
	}
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
}
