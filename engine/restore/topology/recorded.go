package topology

import (
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// RecordedQueue returns the definition of a queue as a manifest records it.
func RecordedQueue(q *archive.Queue) definitions.Queue {
	return definitions.Queue{
		Vhost: q.Vhost, Name: q.Name, Type: q.QueueType,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: definitions.TableOf(q.Arguments),
	}
}
