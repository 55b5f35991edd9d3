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

// SafeWindowBytes is the [ReadOptions.WindowBytes] that [HoldCost] assumes.
const SafeWindowBytes = 16 << 20

// HoldCost estimates what reading a queue adds to the broker's memory.
func HoldCost(queueType config.QueueType, depth, meanSize int64) int64 {
	if queueType == config.Quorum {
		return depth*quorumHoldOverhead + quorumWindowCopies*min(depth*meanSize, max(meanSize, SafeWindowBytes))
	}
	return depth * (classicHoldOverhead + min(meanSize, classicHeldBodyCap))
}
