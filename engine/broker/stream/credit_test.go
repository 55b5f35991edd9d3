package stream

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCreditNeverLetsTheBrokerStall(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		allowed, credit := allowance{unspent: leastCredit}, leastCredit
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
		size := rapid.IntRange(allowanceBytes/mostCredit, allowanceBytes/leastCredit).Draw(t, "size")
		allowed, credit := allowance{unspent: leastCredit}, leastCredit
		for _, next := range slices.Concat(slices.Repeat([]int{earlier}, settling), slices.Repeat([]int{size}, settling)) {
			credit += int(allowed.spend(next)) - 1
		}
		if underWay := credit * size; underWay < allowanceBytes/2 || underWay > allowanceBytes+allowanceBytes/100 {
			t.Errorf("the broker may send %d bytes", underWay)
		}
	})
}
