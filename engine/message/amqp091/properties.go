// Package amqp091 reads and edits AMQP 0-9-1 message properties in their wire
// form. Client libraries cannot tell an absent property from an empty one;
// here, what is not edited keeps its exact bytes.
package amqp091

import (
	"encoding/binary"
	"errors"
	"math"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

// ErrMalformed means that bytes are not what AMQP 0-9-1 allows there.
var ErrMalformed = errors.New("malformed message properties")

// Property is one of a message's properties.
type Property int

// The properties, in wire order.
const (
	ContentType Property = iota
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
	propertyCount
)

// MaxText is the longest value of a text property, and the longest field name.
const MaxText = math.MaxUint8

func (p Property) flag() uint16 { return 1 << (15 - p) }

// layout gives the width of the property's length prefix, or else its fixed size.
func (p Property) layout() (prefix, size int) {
	switch p {
	case Headers:
		return 4, 0
	case DeliveryMode, Priority:
		return 0, 1
	case Timestamp:
		return 0, 8
	default:
		return 1, 0
	}
}

// Properties is a view of a message's properties. It borrows the bytes that it
// was parsed from or given. The zero value has none.
type Properties struct {
	flags  uint16
	values [propertyCount][]byte
}

// Parse reads a content header's property flags and list, without allocating.
func Parse(raw []byte) (Properties, error) {
	in := wire.Cursor{Rest: raw}
	p := Properties{flags: in.Uint16()}
	for property := range propertyCount {
		if p.Has(property) {
			prefix, size := property.layout()
			p.values[property] = readData(&in, prefix, size)
		}
	}
	if in.Short || len(in.Rest) > 0 {
		return Properties{}, ErrMalformed
	}
	return p, nil
}

// Append adds the wire form to dst, which must not be what p was parsed from.
func (p *Properties) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, p.flags)
	for property := range propertyCount {
		if p.Has(property) {
			prefix, _ := property.layout()
			dst = appendPrefixed(dst, prefix, p.values[property])
		}
	}
	return dst
}

// Has reports whether the property is present, even if empty.
func (p *Properties) Has(property Property) bool { return p.flags&property.flag() != 0 }

// Text returns a text property, and whether it is present.
func (p *Properties) Text(property Property) ([]byte, bool) {
	return p.values[property], p.Has(property)
}

// Octet returns DeliveryMode or Priority, and whether it is present.
func (p *Properties) Octet(property Property) (byte, bool) {
	return byte(wire.Unsigned(p.values[property])), p.Has(property)
}

// Timestamp returns the publisher's time in seconds, and whether it is present.
func (p *Properties) Timestamp() (uint64, bool) {
	return wire.Unsigned(p.values[Timestamp]), p.Has(Timestamp)
}

// Headers returns the header table, which is empty if it is absent.
func (p *Properties) Headers() Table { return p.values[Headers] }

// SetText sets a text property to at most [MaxText] bytes.
func (p *Properties) SetText(property Property, text []byte) { p.set(property, text) }

// SetOctet sets DeliveryMode or Priority.
func (p *Properties) SetOctet(property Property, value byte) { p.set(property, []byte{value}) }

// SetTimestamp sets the publisher's time, in seconds.
func (p *Properties) SetTimestamp(seconds uint64) {
	p.set(Timestamp, binary.BigEndian.AppendUint64(nil, seconds))
}

// SetHeaders replaces the header table.
func (p *Properties) SetHeaders(headers Table) { p.set(Headers, headers) }

// Remove makes the property absent.
func (p *Properties) Remove(property Property) {
	p.flags &^= property.flag()
	p.values[property] = nil
}

func (p *Properties) set(property Property, value []byte) {
	p.flags |= property.flag()
	p.values[property] = value
}

// readData reads a value that has a length prefix of the given width, or else the given size.
func readData(in *wire.Cursor, prefix, size int) []byte {
	if prefix > 0 {
		return in.Prefixed(uint32(prefix))
	}
	return in.Take(uint32(size))
}

func appendPrefixed(dst []byte, prefix int, value []byte) []byte {
	for shift := 8 * (prefix - 1); shift >= 0; shift -= 8 {
		dst = append(dst, byte(len(value)>>shift))
	}
	return append(dst, value...)
}
