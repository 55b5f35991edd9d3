package safety

import (
	"github.com/dustin/go-humanize"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Headroom is how much of the broker's memory reads may use.
type Headroom struct {
	// Free is below zero when the broker is near its alarm, or in it.
	Free int64
	// Ceiling is the most that Free can become.
	Ceiling int64
	// Node is the node with the least free memory, or "" if the figures are a fixed budget's.
	Node string
	// Shards is above 1 if the figures are one shard's share.
	Shards int
}

// ShareOf returns what each shard of a set may use, so that together they use no more than h.
func (h Headroom) ShareOf(shards int) Headroom {
	if h.Shards, h.Ceiling = shards, h.Ceiling/int64(shards); h.Free > 0 {
		h.Free /= int64(shards)
	}
	return h
}

// Refusal is for a read that does not fit.
func (h Headroom) Refusal(depth, cost int64) *Refusal {
	const need = "holding the queue's %d messages would take about %s of the broker's memory, and "
	switch {
	case h.Shards > 1 && h.Free >= 0:
		return risk(reason.BrokerMemory, "Use fewer shards, or exclude the queue from the shards and back it up in a job of its own",
			need+"each of the %d shards may use %s", depth, size(cost), h.Shards, size(h.Free))
	case h.Node != "":
		return risk(reason.BrokerMemory, "Raise vm_memory_high_watermark, or wait until the queue is shorter",
			need+"node %s has %s to spare below its memory alarm", depth, size(cost), h.Node, size(h.Free))
	case h.Free < 0:
		return risk(reason.BrokerMemory, "Raise vm_memory_high_watermark, or wait for the alarm to clear",
			need+"a memory alarm is in force", depth, size(cost))
	default:
		return risk(reason.BrokerMemory, "Give the management user the monitoring tag and turn management metrics on, or raise backup.max_held_bytes",
			need+"reads are limited to %s while the broker's free memory is unknown", depth, size(cost), size(h.Ceiling))
	}
}

// spoolBytes assumes no compression and no uploads, if a read that fails
// would still use up a delivery. Any other read can simply be tried.
func (f Facts) spoolBytes() int64 {
	const propertiesSize = 256
	if !f.ReturnCounts() {
		return 0
	}
	return f.State.Ready * (max(f.MeanSize, f.Usage.MeanSize) + propertiesSize)
}

func (f Facts) spoolRefusal() *Refusal {
	if f.SpoolRoom == nil || f.spoolBytes() <= *f.SpoolRoom {
		return nil
	}
	return risk(reason.SpoolSpace, "Set backup.spool_dir to a directory with more room",
		"the queue's messages take about %s and the spool has %s free, so a read could use one delivery of each message and store nothing",
		size(f.spoolBytes()), size(*f.SpoolRoom))
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
