package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// SelectsEveryMessage is the problem with a filter, or a key of it, that is given but empty.
const SelectsEveryMessage = "is empty, so it would select every message. Fill it in or remove it"

// MessageFilter picks messages. A message must match every key that is given.
type MessageFilter struct {
	RoutingKeys []string          `json:"routing_keys,omitempty" doc:"Routing keys, of which a message must have one; * and ? are wildcards."`
	Headers     map[string]string `json:"headers,omitempty"      doc:"Headers that a message must all have, each with a pattern for its value; * and ? are wildcards."`
	MessageIDs  []string          `json:"message_ids,omitempty"  doc:"Message ids, of which a message must have one. They have no wildcards."`
}

// IsZero reports whether the filter picks every message.
func (m MessageFilter) IsZero() bool { return len(m.RoutingKeys)+len(m.Headers)+len(m.MessageIDs) == 0 }

// Validate checks the filter; path is its place in the job.
func (m MessageFilter) Validate(path string) error {
	f := findings{section: path}
	// A search that found nothing leaves an empty list, and must not restore everything.
	refuseEmpty := func(key string, given bool, size int) {
		if given && size == 0 {
			f.add(key, SelectsEveryMessage)
		}
	}
	refuseEmpty("routing_keys", m.RoutingKeys != nil, len(m.RoutingKeys))
	refuseEmpty("headers", m.Headers != nil, len(m.Headers))
	refuseEmpty("message_ids", m.MessageIDs != nil, len(m.MessageIDs))
	checkNames(&f, "headers", slices.Sorted(maps.Keys(m.Headers)))
	if slices.Contains(m.MessageIDs, "") {
		f.add("message_ids", "has an empty id. Fill it in or remove it")
	}
	return f.err()
}

// String describes the filter on one line.
func (m MessageFilter) String() string {
	var conditions []string
	if len(m.RoutingKeys) > 0 {
		conditions = append(conditions, "routing key "+alternatives(m.RoutingKeys))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		conditions = append(conditions, fmt.Sprintf("header %q = %q", name, m.Headers[name]))
	}
	if len(m.MessageIDs) > 0 {
		conditions = append(conditions, "message id "+alternatives(m.MessageIDs))
	}
	return strings.Join(conditions, " and ")
}

func alternatives(values []string) string {
	const shown = 3
	var quoted []string
	for _, value := range values[:min(len(values), shown)] {
		quoted = append(quoted, strconv.Quote(value))
	}
	if len(values) > shown {
		quoted = append(quoted, fmt.Sprintf("%d more", len(values)-shown))
	}
	return strings.Join(quoted, " or ")
}
