package binding

import (
	"slices"
	"strings"
)

// Unknown lists the dotted paths of attributes whose values will not be known,
// in whole or in part, until apply.
type Unknown []string

// Only returns the paths under the named top-level attributes.
func (u Unknown) Only(attributes ...string) Unknown {
	return slices.DeleteFunc(slices.Clone(u), func(path string) bool { return !slices.Contains(attributes, Root(path)) })
}

// Except returns the paths under all but the named top-level attributes.
func (u Unknown) Except(attributes ...string) Unknown {
	return slices.DeleteFunc(slices.Clone(u), func(path string) bool { return slices.Contains(attributes, Root(path)) })
}

// Touches reports whether any part of the named top-level attributes is unknown.
func (u Unknown) Touches(attributes ...string) bool {
	return len(u.Only(attributes...)) > 0
}

// String lists the paths for a sentence.
func (u Unknown) String() string {
	return strings.Join(u, ", ")
}

// Root returns the top-level attribute of a dotted path.
func Root(path string) string {
	if end := strings.IndexAny(path, ".["); end >= 0 {
		return path[:end]
	}
	return path
}
