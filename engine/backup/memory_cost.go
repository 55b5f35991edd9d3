package backup

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// What holding messages costs the broker, rounded up from measurements on 4.2 and 3.13.
const (
	classicOverhead = 5 << 10
	// A classic queue keeps no more than about this much of a held body in memory.
	classicBodyCap = 16 << 10
	quorumOverhead = 1 << 10
	// A quorum queue loads a window's bodies at once, and they are copied on their way out.
	windowBytes  = 16 << 20
	windowCopies = 3
	assumedSize  = 1 << 10
)

func classicCost(size int64) int64 { return classicOverhead + min(size, classicBodyCap) }

// memoryCost estimates what reading the queue adds to the broker's memory. A
// measured cost per message, from a read that ran over, replaces the estimate.
func (v survey) memoryCost(measured int64) int64 {
	depth, size := v.state.Ready, cmp.Or(v.stats.MeanSize(), assumedSize)
	if v.queue.Type == config.Quorum {
		return depth*quorumOverhead + windowCopies*min(depth*size, max(size, windowBytes))
	}
	return depth * max(measured, classicCost(size))
}
