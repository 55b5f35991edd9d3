package broker

import (
	"cmp"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Queue is what a reader must know of a classic or quorum queue.
type Queue struct {
	Name                 string
	Type                 config.QueueType
	SingleActiveConsumer bool
	// DeliveryLimit counts only if Limited; see [Version.DeliveryLimit].
	DeliveryLimit int64
	Limited       bool
}

// QueueState is a queue's answer to a passive declare.
type QueueState struct {
	Ready     int64
	Consumers int
}

// ConsumerTimeout replaces a quorum queue's timeout where [Version.TakesConsumerTimeout].
// The queue's timeout is meant for applications that forget to acknowledge, and would end a long read.
const ConsumerTimeout = 24 * time.Hour

// These are what holding messages costs the broker, rounded up from measurements on 4.2 and 3.13.
const (
	classicHoldOverhead = 5 << 10
	// A classic queue keeps no more than about this much of a held body in memory.
	classicHeldBodyCap = 16 << 10
	quorumHoldOverhead = 1 << 10
	// A quorum queue loads a window's bodies at once, and they are copied on their way out.
	quorumWindowCopies = 3
	// assumedSize stands in for a mean size that is not known.
	assumedSize = 1 << 10
)

// WindowBytes is about how much a quorum queue is asked for at once. It loads
// all of that into memory, however slowly we read. It follows the mean size that
// [Version.HoldCost] was given, so that larger bodies cost no more than was estimated.
func (v Version) WindowBytes(q Queue, depth, meanSize int64) int64 {
	if v.MayBeTakenOver(q) {
		return 128 << 20 // Each new window gives the application a chance to take over.
	}
	return min(max(depth*(cmp.Or(meanSize, assumedSize)+DeliveryOverhead), 1<<20), 16<<20)
}

// HoldCost estimates what reading the queue adds to the broker's memory. A
// meanSize of 0 is unknown.
func (v Version) HoldCost(q Queue, depth, meanSize int64) int64 {
	size := cmp.Or(meanSize, assumedSize)
	if q.Type == config.Quorum {
		window := max(size, v.WindowBytes(q, depth, size))
		return depth*quorumHoldOverhead + quorumWindowCopies*min(depth*size, window)
	}
	return depth * (classicHoldOverhead + min(size, classicHeldBodyCap))
}

// DeliveryOverhead is about what each message on its way costs the broker besides its body.
const DeliveryOverhead = 512
