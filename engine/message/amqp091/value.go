package amqp091

import (
	"iter"
	"math/big"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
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
	case Int8, Int16, Int32, Int64, specInt64:
		return wire.Signed(v.Data), true
	case Uint8, Uint16, Uint32:
		return int64(wire.Unsigned(v.Data)), true
	default:
		return 0, false
	}
}

// DecimalText spells a [Decimal] exactly, with as many places as its scale.
func (v Value) DecimalText() string {
	scale, unscaled := int64(v.Data[0]), wire.Signed(v.Data[1:])
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(scale), nil)
	return new(big.Rat).SetFrac(big.NewInt(unscaled), divisor).FloatString(int(scale))
}

// Elements yields an array's values, and nothing for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for in := (wire.Cursor{Rest: v.Data}); v.Kind == Array && len(in.Rest) > 0; {
			if element := readValue(&in); in.Short || !yield(element) {
				return
			}
		}
	}
}

// readValue takes an unknown kind for the end of the bytes, because its size cannot be told.
func readValue(in *wire.Cursor) Value {
	kind := Kind(in.Uint8())
	prefix, size, known := kind.layout()
	if !known {
		*in = wire.Cursor{Short: true}
	}
	return Value{Kind: kind, Data: readData(in, prefix, size)}
}

// Table is the fields of a field table in wire form, without its length.
type Table []byte

// All yields each field's name and value. It stops at malformed bytes, which
// a broker never delivers.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for in := (wire.Cursor{Rest: t}); len(in.Rest) > 0; {
			if name, value := in.Prefixed(1), readValue(&in); in.Short || !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the first field of that name.
func (t Table) Get(name string) (Value, bool) {
	for field, value := range t.All() {
		if string(field) == name {
			return value, true
		}
	}
	return Value{}, false
}

// With appends a field whose name is at most [MaxText] bytes.
func (t Table) With(name string, value Value) Table {
	return value.Append(append(append(t, byte(len(name))), name...))
}

// AppendWithout adds to dst the fields for which drop is false.
func (t Table) AppendWithout(dst Table, drop func(name []byte) bool) Table {
	for in := (wire.Cursor{Rest: t}); len(t) > 0; t = in.Rest {
		// Malformed bytes leave no rest, and so are kept whole.
		if name, _ := in.Prefixed(1), readValue(&in); in.Short || !drop(name) {
			dst = append(dst, t[:len(t)-len(in.Rest)]...)
		}
	}
	return dst
}
