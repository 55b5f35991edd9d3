package amqp091

import (
	"encoding/binary"
	"iter"
)

// Kind is a field's type tag, in RabbitMQ's dialect.
type Kind byte

// The field types.
const (
	Bool      Kind = 't'
	Int8      Kind = 'b'
	Uint8     Kind = 'B'
	Int16     Kind = 's'
	Uint16    Kind = 'u'
	Int32     Kind = 'I'
	Uint32    Kind = 'i'
	Int64     Kind = 'l'
	Float32   Kind = 'f'
	Float64   Kind = 'd'
	Decimal   Kind = 'D'
	Time      Kind = 'T'
	String    Kind = 'S'
	Bytes     Kind = 'x'
	Array     Kind = 'A'
	Nested    Kind = 'F'
	Void      Kind = 'V'
	specInt64 Kind = 'L' // The specification's tag for Int64, which RabbitMQ also takes.
)

// layout gives the width of the kind's length prefix, or else its fixed size.
func (k Kind) layout() (prefix, size int, known bool) {
	switch k {
	case Void:
		return 0, 0, true
	case Bool, Int8, Uint8:
		return 0, 1, true
	case Int16, Uint16:
		return 0, 2, true
	case Int32, Uint32, Float32:
		return 0, 4, true
	case Decimal:
		return 0, 5, true
	case Int64, specInt64, Float64, Time:
		return 0, 8, true
	case String, Bytes, Array, Nested:
		return 4, 0, true
	default:
		return 0, 0, false
	}
}

// Value is a typed field.
type Value struct {
	Kind Kind
	// Data is big-endian, and has no length prefix. For Nested it is a [Table].
	Data []byte
}

// Append adds the value's wire form, as in an array, to dst.
func (v Value) Append(dst []byte) []byte {
	prefix, _, _ := v.Kind.layout()
	return appendPrefixed(append(dst, byte(v.Kind)), prefix, v.Data)
}

// Int returns the value of any integer kind.
func (v Value) Int() (int64, bool) {
	switch v.Kind {
	case Int8:
		return int64(int8(v.Data[0])), true
	case Uint8:
		return int64(v.Data[0]), true
	case Int16:
		return int64(int16(binary.BigEndian.Uint16(v.Data))), true
	case Uint16:
		return int64(binary.BigEndian.Uint16(v.Data)), true
	case Int32:
		return int64(int32(binary.BigEndian.Uint32(v.Data))), true
	case Uint32:
		return int64(binary.BigEndian.Uint32(v.Data)), true
	case Int64, specInt64:
		return int64(binary.BigEndian.Uint64(v.Data)), true
	default:
		return 0, false
	}
}

// Elements yields an array's values, and nothing for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := v.Data; v.Kind == Array && len(rest) > 0; {
			element, next, ok := cutValue(rest)
			if !ok || !yield(element) {
				return
			}
			rest = next
		}
	}
}

func cutValue(b []byte) (value Value, rest []byte, ok bool) {
	if len(b) == 0 {
		return Value{}, nil, false
	}
	value.Kind = Kind(b[0])
	prefix, size, known := value.Kind.layout()
	value.Data, rest, ok = cut(b[1:], prefix, size)
	return value, rest, ok && known
}
