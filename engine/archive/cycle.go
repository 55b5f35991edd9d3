package archive

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
)

// A continuous backup goes on in cycles, each a whole backup: "live", then
// "live.cycle-2" and so on.
var laterCycle = regexp.MustCompile(`^(.+)\.cycle-([1-9][0-9]{0,8})$`)

func splitCycle(id string) (first string, number int) {
	parts := laterCycle.FindStringSubmatch(id)
	if parts == nil {
		return id, 1
	}
	number, _ = strconv.Atoi(parts[2]) // The pattern admits only numbers that fit.
	return parts[1], number
}

// NextCycle returns the id of the cycle after the given one.
func NextCycle(id string) string {
	first, number := splitCycle(id)
	return fmt.Sprintf("%s.cycle-%d", first, number+1)
}

// LastCycle returns the newest stored cycle from id on, or else id. Those in
// between may have been pruned.
func (a *Archive) LastCycle(ctx context.Context, id string) (string, error) {
	folders, err := a.folders(ctx)
	if err != nil {
		return "", fmt.Errorf("look for later cycles of %q: %w", id, err)
	}
	wanted, highest := splitCycle(id)
	for _, folder := range folders {
		if first, number := splitCycle(folder); first == wanted && number > highest {
			id, highest = folder, number
		}
	}
	return id, nil
}
