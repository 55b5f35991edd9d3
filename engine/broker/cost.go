package broker

import "terraform-provider-rabbitmqbackup/engine/config"

// What holding messages costs the broker, rounded up from measurements on 4.2 and 3.13.
const (
	classicHoldOverhead = 5 << 10
	// A classic queue keeps no more than about this much of a held body in memory.
	classicHeldBodyCap = 16 << 10
	quorumHoldOverhead = 1 << 10
	// A quorum queue loads a window's bodies at once, and they are copied on their way out.
	quorumWindowCopies = 3
)

// windowBytes is about how much a quorum queue is asked for at once. It loads
// all of that into memory, however slowly we read.
func (q Queue) windowBytes() int64 {
	if q.SingleActiveConsumer {
		return 128 << 20 // The fewer windows, the fewer chances for an application to take over.
	}
	return 16 << 20
}

// HoldCost estimates what reading the queue adds to the broker's memory.
func (q Queue) HoldCost(depth, meanSize int64) int64 {
	if q.Type == config.Quorum {
		return depth*quorumHoldOverhead + quorumWindowCopies*min(depth*meanSize, max(meanSize, q.windowBytes()))
	}
	return depth * (classicHoldOverhead + min(meanSize, classicHeldBodyCap))
}
