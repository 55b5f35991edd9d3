package config

import (
	"fmt"
	"strings"
)

// Capped returns the first lines, and then one that counts the rest.
func Capped(lines []string, limit int) []string {
	if len(lines) <= limit {
		return lines
	}
	return append(lines[:limit:limit], fmt.Sprintf("and %d more", len(lines)-limit))
}

// FirstFew names up to limit things for a message, and counts the rest.
func FirstFew[T fmt.Stringer](things []T, limit int) string {
	names := make([]string, len(things))
	for i, thing := range things {
		names[i] = thing.String()
	}
	return strings.Join(Capped(names, limit), ", ")
}
