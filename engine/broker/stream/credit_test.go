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
		budget, credit := newCreditBudget(0), minCredit
		for _, size := range rapid.SliceOf(rapid.IntRange(0, maxChunkSize)).Draw(t, "sizes") {
			for range rapid.IntRange(1, 2*maxCredit).Draw(t, "chunks") {
				if credit += int(budget.spend(size)) - 1; credit <= minCredit/2 || credit > maxCredit {
					t.Fatalf("the broker is left with a credit of %d", credit)
				}
			}
		}
	})
}

func TestCreditSettlesAtTheBudget(t *testing.T) {
	t.Parallel()
	const settling = 2 * maxCredit
	rapid.Check(t, func(t *rapid.T) {
		earlier := rapid.IntRange(0, maxChunkSize).Draw(t, "earlier size")
		milliseconds := rapid.IntRange(0, 300).Draw(t, "round trip")
		want := nearbyBytes + milliseconds*bytesPerMillisecond
		size := rapid.IntRange(want/maxCredit, want/minCredit).Draw(t, "size")
		budget, credit := newCreditBudget(time.Duration(milliseconds)*time.Millisecond), minCredit
		for _, next := range slices.Concat(slices.Repeat([]int{earlier}, settling), slices.Repeat([]int{size}, settling)) {
			credit += int(budget.spend(next)) - 1
		}
		if underWay := credit * size; underWay < want/2 || underWay > want+want/100 {
			t.Errorf("the broker may send %d bytes, want about %d", underWay, want)
		}
	})
}
