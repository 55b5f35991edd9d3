package stream

import (
	"cmp"
	"time"
)

const (
	// nearbyBytes is about how much a broker next door may have under way.
	nearbyBytes = 8 << 20
	// bytesPerMillisecond of a round trip come on top, so that distance does not slow a fast link.
	bytesPerMillisecond = 1 << 20
	// leastCredit is what a subscription starts with. The broker does not start
	// sending while it has half of that or less.
	leastCredit = 4
	mostCredit  = 1024
	// Credit is topped up when 1 in topUpShare of it is spent.
	topUpShare = 4
	// sizeMemory is about how many chunks the estimate of their size rests on.
	sizeMemory = 16
)

// allowance turns bytes into credit, which counts chunks. A broker that a full
// socket stops, and not its credit, spends more CPU and hears no request meanwhile.
type allowance struct {
	bytes int64
	// unspent is the credit for chunks that have not arrived yet.
	unspent    int
	chunkBytes int
}

func newAllowance(roundTrip time.Duration) allowance {
	return allowance{bytes: nearbyBytes + roundTrip.Milliseconds()*bytesPerMillisecond, unspent: leastCredit}
}

// spend counts a chunk of that size, and returns the credit to give now, if any.
func (a *allowance) spend(size int) uint16 {
	a.unspent--
	a.chunkBytes = cmp.Or(a.chunkBytes, size)
	a.chunkBytes += (size - a.chunkBytes) / sizeMemory

	wanted := int(min(max(a.bytes/int64(max(a.chunkBytes, 1)), leastCredit), mostCredit))
	more := wanted - a.unspent
	if more < wanted/topUpShare {
		return 0
	}
	a.unspent = wanted
	return uint16(more)
}
