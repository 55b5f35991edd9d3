// Package lanes decides how many queues a job works on at once. A few large queues keep a broker
// busy from any distance. A small queue costs mostly round trips, so a distant job needs many.
package lanes

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A broker is far away from this round trip on. A busy machine never makes a local broker seem so.
	farAway = 8 * time.Millisecond
	// Each roundTripPerQueue of a round trip is time in which a broker can serve one more small queue.
	roundTripPerQueue = 250 * time.Microsecond
	// laneBytes is the size from which a queue takes a whole lane.
	laneBytes = 16 << 20
)

// Width returns how many small queues it takes to hide a round trip, within the given bounds. least prevails over most.
func Width(roundTrip time.Duration, least, most int) int {
	if roundTrip < farAway {
		return least
	}
	return max(least, min(int(roundTrip/roundTripPerQueue), most))
}

// Lanes admits queues in the order of their arrival. A large queue takes a lane, and small queues share one by their bytes.
type Lanes struct {
	room *semaphore.Weighted
	// leastBytes is what even an empty queue counts as.
	leastBytes int64
}

// New returns room for count large queues, or for width small ones.
func New(count, width int) *Lanes {
	leastBytes := int64(count) * laneBytes / int64(max(count, width))
	return &Lanes{room: semaphore.NewWeighted(int64(count) * laneBytes), leastBytes: leastBytes}
}

// Enter waits until there is room for a queue of that size. The caller must call leave once.
func (l *Lanes) Enter(ctx context.Context, bytes int64) (leave func(), _ error) {
	share := l.shareOf(bytes)
	if l.room.Acquire(ctx, share) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { l.room.Release(share) }, nil
}

func (l *Lanes) shareOf(bytes int64) int64 { return min(max(bytes, l.leastBytes), laneBytes) }
