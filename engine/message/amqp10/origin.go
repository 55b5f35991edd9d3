package amqp10

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// Origin is what a queue's message, seen over AMQP 1.0, shows of the protocol that it needs.
// The broker converts a message for each consumer, and does not say how it was published.
type Origin int

// The origins, by how much they need AMQP 1.0.
const (
	// Either is a message that loses nothing over AMQP 0-9-1.
	Either Origin = iota
	// Doubtful has a binary property. If AMQP 0-9-1 delivers that as text, it was published over AMQP 1.0.
	Doubtful
	// Native was published over AMQP 1.0, and is whole only there.
	Native
	// Inconvertible is native, and has a value on which the broker may abort an AMQP 0-9-1 read.
	Inconvertible
)

// OriginOf ignores the losses that a message which was published over AMQP 0-9-1 can show too,
// such as the milliseconds of a dead-letter record, an x-death header, or a UUID as its id.
func OriginOf(entry []byte) Origin {
	var s sections
	if !s.parse(entry) {
		return Native
	}
	bare := ToAMQP091(ParseQueued(entry).bare)
	properties, _ := content.Parse(bare.Properties)
	origin := max(s.originOfProperties(), s.originOfAnnotations())
	switch {
	case bare.Lost&LostValues != 0:
		return Inconvertible
	case bare.Lost&^LostTypes != 0, WasConverted(&properties):
		return max(origin, Native)
	default:
		return origin
	}
}

func (s *sections) originOfProperties() (origin Origin) {
	var p [propertyFields]value
	s.properties.fields(p[:])
	for _, id := range [...]value{p[messageIDField], p[correlationIDField]} {
		if id.isUlong() || id.isBinary() {
			return Native
		}
	}
	if isForeignType(p[creationTimeField]) {
		return Native
	}
	for _, item := range s.application.pairs() {
		if isForeignType(item) {
			return Native
		} else if item.isBinary() && utf8.Valid(item.data) { // The broker turns any other text back into binary.
			origin = Doubtful
		}
	}
	return origin
}

func (s *sections) originOfAnnotations() (origin Origin) {
	for key, item := range s.annotations.pairs() {
		var c converter
		if _, converts := c.fieldValue(item, 0); !converts || c.lost&LostValues != 0 {
			return Inconvertible
		} else if !strings.HasPrefix(string(key.data), "x-") || isForeignType(item) && string(key.data) != receivedTimeAnnotation {
			origin = Native
		}
	}
	return origin
}

// LosesHeaders reports whether an AMQP 0-9-1 message has a header that the broker cannot deliver over AMQP 1.0.
func LosesHeaders(m *message.Message) bool {
	properties, _ := content.Parse(m.Properties)
	for name, v := range properties.Headers().All() {
		if v.Kind == content.Decimal || (v.Kind == content.Nested || v.Kind == content.Array) && !bytes.HasPrefix(name, []byte("x-")) && string(name) != "CC" {
			return true
		}
	}
	return false
}

// isForeignType reports whether no AMQP 0-9-1 value is converted to v.
func isForeignType(v value) bool {
	const second = 1000
	return v.isUlong() || v.isText() && !v.isString() || v.code == timestamp && v.signed()%second != 0
}
