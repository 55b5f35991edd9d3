package engine

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// heapGoal leaves room in 256 MiB for the program and the runtime.
	heapGoal = 176 << 20
	// A heap may grow by no less than leastGrowth percent between two collections, and no more than Go's default.
	leastGrowth, usualGrowth = 20, 100
)

// ConserveMemory has the process collect garbage sooner once its heap is large. Go lets a heap double, which for the
// definitions of a large cluster is hundreds of megabytes. A fixed memory limit would instead make a job that needs
// more collect all the time. It is for a main function, and does nothing if GOGC or GOMEMLIMIT is set.
func ConserveMemory() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		adjustAfterCollection(usualGrowth)
	}
}

func adjustAfterCollection(growth int) {
	// Nothing refers to the new pointer, so the next collection finds it.
	runtime.AddCleanup(new(*byte), func(before int) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		now := growthFor(int64(live[0].Value.Uint64()))
		if now != before {
			debug.SetGCPercent(now)
		}
		adjustAfterCollection(now)
	}, growth)
}

func growthFor(liveBytes int64) (percent int) {
	return int(min(max(100*(heapGoal-liveBytes)/max(1, liveBytes), leastGrowth), usualGrowth))
}
