package stream

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestCreditNeverLetsTheBrokerStall(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		allowed, credit := newAllowance(0), leastCredit
		for _, size := range rapid.SliceOf(rapid.IntRange(0, maxChunkSize)).Draw(t, "sizes") {
			for range rapid.IntRange(1, 2*mostCredit).Draw(t, "chunks") {
				if credit += int(allowed.spend(size)) - 1; credit <= leastCredit/2 || credit > mostCredit {
					t.Fatalf("the broker is left with a credit of %d", credit)
				}
			}
		}
	})
}

func TestCreditSettlesAtTheAllowance(t *testing.T) {
	t.Parallel()
	const settling = 2 * mostCredit
	rapid.Check(t, func(t *rapid.T) {
		earlier := rapid.IntRange(0, maxChunkSize).Draw(t, "earlier size")
		milliseconds := rapid.IntRange(0, 300).Draw(t, "round trip")
		want := nearbyBytes + milliseconds*bytesPerMillisecond
		size := rapid.IntRange(want/mostCredit, want/leastCredit).Draw(t, "size")
		allowed, credit := newAllowance(time.Duration(milliseconds)*time.Millisecond), leastCredit
		for _, next := range slices.Concat(slices.Repeat([]int{earlier}, settling), slices.Repeat([]int{size}, settling)) {
			credit += int(allowed.spend(next)) - 1
		}
		if underWay := credit * size; underWay < want/2 || underWay > want+want/100 {
			t.Errorf("the broker may send %d bytes, want about %d", underWay, want)
		}
	})
}
