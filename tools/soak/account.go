package main

import (
	"fmt"
	"slices"
)

// altered stands for a delivery that is none of the messages that were published.
const altered = -1

// An expectation says what a queue may hold, as message numbers.
type expectation struct {
	// required must all be there, but for at most mayLack of them.
	required []int
	mayLack  int
	// published is above every number that may be there.
	published int
	// duplicates is how many repeats are allowed.
	duplicates int
	// ordered asks that first occurrences ascend.
	ordered bool
}

// account checks got against the expectation, and returns how many distinct messages it has.
func (e expectation) account(got []int) (distinct int, err error) {
	seen := make(map[int]bool, len(got))
	highest := -1
	for position, n := range got {
		switch {
		case n < 0 || n >= e.published:
			return 0, fmt.Errorf("position %d holds a message that was never published", position)
		case e.ordered && !seen[n] && n < highest:
			return 0, fmt.Errorf("message %d comes after %d, at position %d", n, highest, position)
		}
		seen[n], highest = true, max(highest, n)
	}
	if lost := without(e.required, got); len(lost) > e.mayLack {
		return 0, fmt.Errorf("%d of %d messages are lost, the first being %v", len(lost), len(e.required), lost[:min(10, len(lost))])
	}
	if repeats := len(got) - len(seen); repeats > e.duplicates {
		return 0, fmt.Errorf("%d duplicates, where %d are allowed", repeats, e.duplicates)
	}
	return len(seen), nil
}

// upTo returns the numbers from 0 to count-1.
func upTo(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func without(numbers, others []int) []int {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(numbers), func(n int) bool {
		_, found := slices.BinarySearch(others, n)
		return found
	})
}
