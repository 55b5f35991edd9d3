package management

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// entry is one object of a listing, with its values as the broker wrote them.
type entry map[string]json.RawMessage

// UnmarshalJSON also takes the empty list that the broker sends for an empty object.
func (e *entry) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" {
		return nil
	}
	return json.Unmarshal(data, (*map[string]json.RawMessage)(e))
}

func (e entry) text(field string) string {
	var text string
	// An absent field, or one of another type, reads as "".
	_ = json.Unmarshal(e[field], &text)
	return text
}

// identity tells an entry from the others of its section.
func (e entry) identity() string {
	var identity strings.Builder
	for _, field := range []string{"vhost", "component", "name", "user", "exchange", "source", "destination_type", "destination", "routing_key"} {
		if _, ok := e[field]; ok {
			identity.WriteString(e.text(field) + "\x00")
		}
	}
	var arguments entry
	if _, isBinding := e["source"]; isBinding && json.Unmarshal(e["arguments"], &arguments) == nil && len(arguments) > 0 {
		sorted, _ := json.Marshal(arguments) // It was decoded from JSON.
		identity.Write(sorted)
	}
	return identity.String()
}

type entries []entry

// UnmarshalJSON leaves out empty entries. The broker lists one for a vhost that is deleted during the request.
func (es *entries) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*[]entry)(es))
	*es = slices.DeleteFunc(*es, func(e entry) bool { return len(e) == 0 })
	return err
}

func (es entries) texts(field string) []string {
	texts := make([]string, len(es))
	for i, e := range es {
		texts[i] = e.text(field)
	}
	return texts
}

// distinct returns the sorted values of a field, each once.
func (es entries) distinct(field string) []string {
	return slices.Compact(slices.Sorted(slices.Values(es.texts(field))))
}

func (es entries) where(field string, values []string) entries {
	wanted := map[string]bool{}
	for _, value := range values {
		wanted[value] = true
	}
	return slices.DeleteFunc(slices.Clone(es), func(e entry) bool { return !wanted[e.text(field)] })
}

// union returns the entries of both lists. Where both have an entry, it has the
// fields of both, and the values of later.
func (es entries) union(later entries) entries {
	identities, unmatched := make([]string, len(es)), make(map[string]entry, len(es))
	for i, e := range es {
		identities[i] = e.identity()
		unmatched[identities[i]] = e
	}
	all := make(entries, 0, max(len(es), len(later)))
	for _, e := range later {
		identity := e.identity()
		if earlier, ok := unmatched[identity]; ok {
			delete(unmatched, identity)
			maps.Copy(earlier, e)
			e = earlier
		}
		all = append(all, e)
	}
	for i, e := range es {
		if unmatched[identities[i]] != nil {
			all = append(all, e)
		}
	}
	return all
}

// sections are the lists of an export, by name.
type sections map[string]entries

func (s sections) add(more sections) {
	for name, list := range more {
		s[name] = append(s[name], list...)
	}
}

// merge adds a later reading of the same definitions.
func (s sections) merge(later sections) {
	for name, list := range later {
		s[name] = s[name].union(list)
	}
}

// keepVhosts drops the other vhosts, and all that is in them.
func (s sections) keepVhosts(names []string) {
	for section, list := range s {
		switch section {
		case "users", "global_parameters":
		case "vhosts":
			s[section] = list.where("name", names)
		default:
			s[section] = list.where("vhost", names)
		}
	}
}

// dropTemporary drops exclusive queues, which end with their connection, and the
// bindings of those and of queues that came or went during the reading.
func (s sections) dropTemporary() {
	permanent := map[[2]string]bool{}
	s["queues"] = slices.DeleteFunc(s["queues"], func(q entry) bool {
		exclusive := string(q["exclusive"]) == "true"
		delete(q, "exclusive")
		permanent[[2]string{q.text("vhost"), q.text("name")}] = !exclusive
		return exclusive
	})
	s["bindings"] = slices.DeleteFunc(s["bindings"], func(b entry) bool {
		return b.text("destination_type") == "queue" && !permanent[[2]string{b.text("vhost"), b.text("destination")}]
	})
}

// dropReservedExchanges drops those that only the broker may create.
func (s sections) dropReservedExchanges() {
	s["exchanges"] = slices.DeleteFunc(s["exchanges"], func(x entry) bool {
		name := x.text("name")
		return name == "" || strings.HasPrefix(name, "amq.")
	})
}

// encode returns the form of an export, with the keys of header at its top level.
func (s sections) encode(header entry) ([]byte, error) {
	// The broker makes these bindings and parameters for itself.
	s["bindings"] = slices.DeleteFunc(s["bindings"], func(b entry) bool { return b.text("source") == "" })
	s["parameters"] = slices.DeleteFunc(s["parameters"], func(p entry) bool { return p.text("component") == "exchange-delete-in-progress" })
	for _, e := range slices.Concat(s["queues"], s["exchanges"]) {
		for field := range strings.FieldsSeq(evidenceFields) {
			delete(e, field)
		}
	}
	for _, binding := range s["bindings"] {
		markArgumentTypes(binding)
	}
	export := map[string]any{}
	for key, value := range header {
		export[key] = value
	}
	for name, list := range s {
		export[name] = append(entries{}, list...) // An empty list, not null.
	}
	return json.Marshal(export)
}
