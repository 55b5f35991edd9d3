package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// QueueTypeArgument is the argument that holds a queue's type.
const QueueTypeArgument = "x-queue-type"

// Arguments are queue arguments by name. Each is a JSON string, whole number or
// boolean, or null to remove the argument. The broker tells 5 from "5", so a value keeps its type.
type Arguments map[string]json.RawMessage

// ChangesQueues reports whether any queue is to get another type or other arguments.
func (r Restore) ChangesQueues() bool { return len(r.QueueTypes)+len(r.QueueArguments) > 0 }

func (r Restore) checkQueueChanges(f *findings) {
	patterns := slices.Sorted(maps.Keys(r.QueueTypes))
	checkNames(f, "queue_types", patterns)
	for _, pattern := range patterns {
		oneOf(f, "queue_types", r.QueueTypes[pattern], Classic, Quorum)
	}
	patterns = slices.Sorted(maps.Keys(r.QueueArguments))
	checkNames(f, "queue_arguments", patterns)
	for _, pattern := range patterns {
		arguments := r.QueueArguments[pattern]
		names := slices.Sorted(maps.Keys(arguments))
		if checkNames(f, "queue_arguments", names); len(names) == 0 {
			f.add("queue_arguments", "names no argument for %q. Add one, or remove the pattern", pattern)
		}
		for _, name := range names {
			if name == QueueTypeArgument {
				f.add("queue_arguments", "has %s, which would change a queue's type and leave its policies behind. Use queue_types", name)
			} else if !isArgumentValue(arguments[name]) {
				f.add("queue_arguments", "has a value for %q that is not a string, a whole number of at most 18 digits, true, false or null. Correct it", name)
			}
		}
	}
}

func isArgumentValue(value json.RawMessage) bool {
	_, err := strconv.ParseInt(string(value), 10, 64)
	return json.Valid(value) && (err == nil || value[0] == '"' || slices.Contains([]string{"true", "false", "null"}, string(value)))
}

// Narrowest returns the patterns that no other of them is narrower than.
// A pattern is narrower than one that matches all its names, and others too.
func Narrowest(patterns []string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(wide string) bool {
		return slices.ContainsFunc(patterns, func(other string) bool { return covers(wide, other) && !covers(other, wide) })
	})
}

// covers tries the shortest name of narrow, and a very long one.
func covers(wide, narrow string) bool {
	const anyChar = "\xff" // It is in no text, so only a wildcard of wide can match it.
	return match(wide, expand(narrow, "", anyChar)) && match(wide, expand(narrow, strings.Repeat(anyChar, len(wide)+1), anyChar))
}
