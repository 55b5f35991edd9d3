// Package filter picks messages by routing key, headers and id. It does no I/O.
package filter

import (
	"bytes"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	// The broker puts uuidPrefix before an AMQP 1.0 id that is a UUID, and puts
	// an id that is binary or long in idHeader.
	uuidPrefix = "urn:uuid:"
	idHeader   = "x-message-id"
)

// Filter is a [config.MessageFilter], ready for use. It is safe for concurrent
// use, and its zero value matches every message.
type Filter struct {
	routingKeys []string
	// headers are sorted by name.
	headers []header
	ids     map[string]bool
}

// New returns the filter of the settings.
func New(settings config.MessageFilter) Filter {
	f := Filter{routingKeys: settings.RoutingKeys, ids: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(settings.Headers)) {
		f.headers = append(f.headers, header{name: name, pattern: settings.Headers[name]})
	}
	for _, id := range settings.MessageIDs {
		f.ids[id] = true
	}
	return f
}

// Matches reports whether a message of any kind meets every condition.
func (f Filter) Matches(m *message.Message) bool {
	if f.matchesAll() {
		return true
	}
	fields := fieldsOf(m)
	return f.matchesKey(&fields) && (len(f.ids) == 0 || len(f.idsOf(&fields)) > 0) &&
		!slices.ContainsFunc(f.headers, func(h header) bool { return !h.matches(fields.Headers()) })
}

func (f Filter) matchesAll() bool { return len(f.routingKeys)+len(f.headers)+len(f.ids) == 0 }

func (f Filter) matchesKey(m *fields) bool {
	return len(f.routingKeys) == 0 || m.routed && config.MatchAny(f.routingKeys, string(m.routingKey))
}

// idsOf returns the wanted ids that are spellings of the message's.
func (f Filter) idsOf(m *fields) (wanted []string) {
	id, present := m.Text(content.MessageID)
	if !present {
		moved, _ := m.Headers().Get(idHeader)
		id = moved.Data
	}
	if f.ids[string(id)] {
		wanted = append(wanted, string(id))
	}
	if bare, isUUID := bytes.CutPrefix(id, []byte(uuidPrefix)); isUUID && f.ids[string(bare)] {
		wanted = append(wanted, string(bare))
	}
	return wanted
}

// fields are what a filter looks at. They borrow from the message.
type fields struct {
	content.Properties

	routingKey []byte
	// routed is false for an entry that was published over the stream protocol.
	routed bool
}

func fieldsOf(m *message.Message) (f fields) {
	if m.Kind.HasSections() {
		f.routingKey, f.routed, f.Properties = amqp10.Searchable(m.Body)
		return f
	}
	f.routingKey, f.routed = m.RoutingKey, true
	f.Properties, _ = content.Parse(m.Properties) // Malformed properties have no id or header to match.
	return f
}
