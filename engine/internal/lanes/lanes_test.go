package lanes

import (
	"math"
	"testing"
	"time"
)

func TestOnlyDistanceWidensAJob(t *testing.T) {
	for _, c := range []struct {
		roundTrip  time.Duration
		most, want int
	}{{0, 128, 4}, {5 * time.Millisecond, 128, 4}, {10 * time.Millisecond, 128, 40}, {time.Second, 128, 128}, {time.Second, 1, 4}} {
		if got := Width(c.roundTrip, 4, c.most); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestBytesBoundTheQueuesThatEnter(t *testing.T) {
	for _, c := range []struct {
		width int
		bytes int64
		want  int
	}{{4, 0, 4}, {100, 0, 100}, {128, 0, 128}, {128, 2 << 20, 32}, {128, 1 << 30, 4}, {128, math.MaxInt64, 4}} {
		l, entered := New(4, c.width), 0
		for l.room.TryAcquire(l.shareOf(c.bytes)) {
			entered++
		}
		if entered != c.want {
			t.Errorf("%+v: %d entered", c, entered)
		}
	}
}
