package stream

import (
	"cmp"
	"time"
)

const (
	// nearbyBytes is about how much a broker on the local network may have in transit.
	nearbyBytes = 8 << 20
	// bytesPerMillisecond of a round trip come on top, so that distance does not slow a fast link.
	bytesPerMillisecond = 1 << 20
	// minCredit is what a subscription starts with. The broker does not start
	// sending while it has half of that or less.
	minCredit = 4
	maxCredit = 1024
	// Credit is topped up when 1 in topUpShare of it is spent.
	topUpShare = 4
	// chunksAveraged is about how many chunks the estimate of their size is averaged over.
	chunksAveraged = 16
)

// creditBudget turns bytes into credit, which counts chunks. Credit must run out before
// the socket fills: a broker with a full socket spends more CPU, and answers no request.
type creditBudget struct {
	bytes int64
	// unspent is the credit for chunks that have not arrived yet.
	unspent    int
	chunkBytes int
}

func newCreditBudget(roundTrip time.Duration) creditBudget {
	return creditBudget{bytes: nearbyBytes + roundTrip.Milliseconds()*bytesPerMillisecond, unspent: minCredit}
}

// spend counts a chunk of that size, and returns the credit to give now, if any.
func (a *creditBudget) spend(size int) uint16 {
	a.unspent--
	a.chunkBytes = cmp.Or(a.chunkBytes, size)
	a.chunkBytes += (size - a.chunkBytes) / chunksAveraged

	wanted := int(min(max(a.bytes/int64(max(a.chunkBytes, 1)), minCredit), maxCredit))
	more := wanted - a.unspent
	if more < wanted/topUpShare {
		return 0
	}
	a.unspent = wanted
	return uint16(more)
}
