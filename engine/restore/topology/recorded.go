package topology

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// RecordedQueue returns the definition of a queue as a manifest records it.
func RecordedQueue(q *manifest.Queue) definitions.Queue {
	return definitions.Queue{
		Vhost: q.Vhost, Name: q.Name, Type: q.QueueType,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: definitions.TableOf(q.Arguments),
	}
}

type recordedQueue struct {
	*manifest.Queue

	// absent is true if the definitions do not have the queue.
	absent bool
}

// withRecorded adds the queues that only the manifest knows.
func withRecorded(doc *definitions.Document, recorded []manifest.Queue) (*definitions.Document, map[definitions.Key]recordedQueue) {
	defined := doc.Topology()
	manifest := make(map[definitions.Key]recordedQueue, len(recorded))
	var absent []definitions.Object
	for i, q := range recorded {
		key := definitions.QueueKey(q.Vhost, q.Name)
		manifest[key] = recordedQueue{&recorded[i], !defined.Has(key)}
		if manifest[key].absent {
			absent = append(absent, RecordedQueue(&recorded[i]).Object())
		}
	}
	return doc.With(absent...), manifest
}
