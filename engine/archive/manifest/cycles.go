package manifest

import (
	"cmp"
	"slices"
)

// CyclesOf returns those of ids that are cycles of the same continuous backup as id, newest first.
func CyclesOf(id string, ids []string) []string {
	wanted, _ := SplitCycle(id)
	numbers := map[string]int{}
	cycles := slices.DeleteFunc(slices.Clone(ids), func(other string) bool {
		first, number := SplitCycle(other)
		numbers[other] = number
		return first != wanted
	})
	slices.SortFunc(cycles, func(a, b string) int { return cmp.Compare(numbers[b], numbers[a]) })
	return cycles
}
