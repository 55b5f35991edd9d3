package definitions

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// Reader describes the queue as a broker of that version treats one who reads it.
func (r Rules) Reader(version broker.Version) broker.Queue {
	// Versions merge these differently, so [Rules.Limit] will not do.
	var limits []int64
	add := func(t Table, key string) {
		if limit, set := t.Int(key); set {
			limits = append(limits, limit)
		}
	}
	add(r.Queue.Arguments, "x-delivery-limit")
	add(r.Policy.Definition, "delivery-limit")
	add(r.Operator.Definition, "delivery-limit")

	queue := broker.Queue{
		Name: r.Queue.Name, Type: r.Queue.Type, AutoDelete: r.Queue.AutoDelete,
		SingleActiveConsumer: r.Queue.Arguments.Flag("x-single-active-consumer"),
	}
	if _, delays := r.Limit("delayed-retry-min"); delays {
		const key = "delayed-retry-type"
		queue.DelayedRetry = cmp.Or(r.Operator.Definition.Text(key), r.Policy.Definition.Text(key), r.Queue.Arguments.Text("x-"+key))
	}
	queue.DeliveryLimit, queue.Limited = version.DeliveryLimit(queue.Type, limits...)
	return queue
}
