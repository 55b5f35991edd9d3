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
	// sequence, unless it is nil, sorts messages into sequences, in each of which first
	// occurrences must ascend.
	sequence func(n int) int
}

// account checks got against the expectation, and returns how many distinct messages it has.
func (e expectation) account(got []int) (distinct int, err error) {
	seen := make(map[int]bool, len(got))
	highest := map[int]int{}
	for position, n := range got {
		if n < 0 || n >= e.published {
			return 0, fmt.Errorf("position %d holds a message that was never published", position)
		}
		if e.sequence != nil && !seen[n] {
			if before := highest[e.sequence(n)]; n < before {
				return 0, fmt.Errorf("message %d comes after %d, at position %d", n, before, position)
			}
			highest[e.sequence(n)] = n
		}
		seen[n] = true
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
