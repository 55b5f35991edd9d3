package filter

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxIDsShown keeps a sentence about thousands of ids readable.
const maxIDsShown = 20

// Tally applies a filter, and keeps what explains a search that finds too little.
// Its explanations quote no value from a message, because they reach logs.
type Tally struct {
	filter Filter

	// Seen is how many messages were looked at, and Matched how many of those the filter picks.
	Seen, Matched int64
	// pickedIDs are the wanted ids among the picked messages.
	pickedIDs map[string]bool

	// These say which conditions were met by themselves. They are kept until a message is picked.
	keyFound, idFound bool
	headers           []headerTally
}

type headerTally struct {
	nameFound, valueFound bool
	// nearest is the name that the condition's is most likely a misspelling of.
	nearest string
}

// NewTally returns a tally of no messages.
func (f Filter) NewTally() *Tally {
	return &Tally{filter: f, headers: make([]headerTally, len(f.headers)), pickedIDs: map[string]bool{}}
}

// Add counts a message, and returns what [Filter.Matches] does.
func (t *Tally) Add(m *message.Message) bool {
	t.Seen++
	if t.filter.Matches(m) {
		t.Matched++
		if len(t.filter.ids) > 0 {
			for _, id := range t.filter.idsOf(new(fieldsOf(m))) {
				t.pickedIDs[id] = true
			}
		}
		return true
	}
	if t.Matched == 0 {
		t.examine(new(fieldsOf(m)))
	}
	return false
}

// examine notes which conditions a message meets by themselves.
func (t *Tally) examine(m *fields) {
	t.keyFound = t.keyFound || t.filter.matchesKey(m)
	t.idFound = t.idFound || len(t.filter.idsOf(m)) > 0
	for i, condition := range t.filter.headers {
		found := &t.headers[i]
		found.valueFound = found.valueFound || condition.matches(m.Headers())
		if found.nameFound = found.nameFound || condition.isIn(m.Headers()); found.nameFound || found.nearest != "" {
			continue
		}
		var names []string
		for name := range m.Headers().All() {
			names = append(names, string(name))
		}
		if nearest, near := config.Nearest(condition.name, names); near {
			found.nearest = nearest
		}
	}
}

// Merge adds another tally of the same filter. The order of merges does not matter.
func (t *Tally) Merge(other *Tally) {
	t.Seen, t.Matched = t.Seen+other.Seen, t.Matched+other.Matched
	t.keyFound, t.idFound = t.keyFound || other.keyFound, t.idFound || other.idFound
	maps.Copy(t.pickedIDs, other.pickedIDs)
	for i, theirs := range other.headers {
		ours := t.headers[i]
		t.headers[i] = headerTally{ours.nameFound || theirs.nameFound, ours.valueFound || theirs.valueFound, max(ours.nearest, theirs.nearest)}
	}
}

// WhyNone says which condition kept every message out, and what to do. It is silent if any message matched.
func (t *Tally) WhyNone() (cause, remedy string) {
	switch {
	case t.Matched > 0:
		return "", ""
	case t.Seen == 0:
		return "the selected queues have no messages for the filter to search", "choose other queues, another time or another backup"
	}
	cause, remedy = t.blame()
	return fmt.Sprintf("the filter matches 0 of %s: %s", terminal.Count(t.Seen, "message"), cause), remedy
}

func (t *Tally) blame() (cause, remedy string) {
	const look = "export a few messages without the filter to see what they have"
	switch keys := t.filter.routingKeys; {
	case t.keyFound:
	case slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, "#") }):
		return "no routing key matches", "write * in place of #: these patterns are not those of a topic binding"
	default:
		return "no routing key matches", look
	}
	for i, condition := range t.filter.headers {
		switch found, missing := t.headers[i], fmt.Sprintf("no message has a header %q", condition.name); {
		case found.valueFound:
		case found.nameFound:
			return fmt.Sprintf("no value of the header %q matches %q", condition.name, condition.pattern),
				"a pattern must match the whole value, in the same case. To match a part, put * around it"
		case found.nearest != "":
			return missing, fmt.Sprintf("did you mean %q?", found.nearest)
		default:
			return missing, look
		}
	}
	if len(t.filter.ids) > 0 && !t.idFound {
		return "no message has one of the ids", "write each id whole, as ids have no wildcards, or " + look
	}
	return "each condition matches some messages, but no message meets them all", "remove a condition"
}

// MissingIDs is a sentence about the wanted ids that no picked message has, or is empty if all were found.
func (t *Tally) MissingIDs() string {
	var missing []string
	for _, id := range slices.Sorted(maps.Keys(t.filter.ids)) {
		if !t.pickedIDs[id] {
			missing = append(missing, strconv.Quote(id))
		}
	}
	if len(missing) == 0 {
		return ""
	}
	return "no selected message has these ids: " + strings.Join(config.Capped(missing, maxIDsShown), ", ")
}
