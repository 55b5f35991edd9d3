package backup

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const deliveryLimitKey = "delivery-limit"

// queue is a queue or stream on the source.
type queue struct {
	management.Queue

	rules definitions.Rules
	// rulesDoubt says why the rules may not be the broker's, if they may not.
	rulesDoubt string
	events     event.Queue
}

// entry returns the queue's line in the manifest, with nothing captured yet.
func (q queue) entry(status archive.QueueStatus, reason string) archive.Queue {
	return archive.Queue{
		Name: q.Name, Vhost: q.Vhost, QueueType: q.Type,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments,
		Status: status, Reason: reason,
	}
}

// key names the queue in a checkpoint.
func (q queue) key() string { return archive.QueueKey(q.Vhost, q.Name) }

// forReader describes the queue as the given version treats it.
func (q queue) forReader(version broker.Version) broker.Queue {
	var limits []int64
	for _, setting := range []struct {
		table definitions.Table
		key   string
	}{
		{q.rules.Queue.Arguments, "x-" + deliveryLimitKey},
		{q.rules.Policy.Definition, deliveryLimitKey},
		{q.rules.Operator.Definition, deliveryLimitKey},
	} {
		if limit, set := setting.table.Int(setting.key); set {
			limits = append(limits, limit)
		}
	}
	described := broker.Queue{
		Name: q.Name, Type: q.Type, AutoDelete: q.AutoDelete,
		SingleActiveConsumer: q.rules.Queue.Arguments.Flag("x-single-active-consumer"),
	}
	described.DeliveryLimit, described.Limited = version.DeliveryLimit(q.Type, limits...)
	return described
}
