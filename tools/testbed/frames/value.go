package frames

import (
	"encoding/binary"
	"fmt"
	"math"
)

// A Table is a field table, in wire order. A name may occur twice.
type Table []Field

// A Field is one entry of a [Table].
type Field struct {
	Name  string
	Value Value
}

// A Value is a field's type and content. Equal values have equal encodings.
type Value struct {
	// Type is the tag on the wire, such as 'S' or 'I'.
	Type byte
	// Data is the content of a scalar, big-endian and without a length.
	Data  string
	Table Table
	Array []Value
}

// fixedSizes gives the length of every type that has no length on the wire.
var fixedSizes = map[byte]int{
	'V': 0, 't': 1, 'b': 1, 'B': 1, 's': 2, 'u': 2, 'I': 4, 'i': 4, 'f': 4, 'D': 5, 'l': 8, 'd': 8, 'T': 8,
}

func fixed(tag byte, bits uint64) Value {
	return Value{Type: tag, Data: string(binary.BigEndian.AppendUint64(nil, bits)[8-fixedSizes[tag]:])}
}

// Void returns the value that has no content.
func Void() Value { return fixed('V', 0) }

// Bool returns a boolean.
func Bool(v bool) Value {
	if v {
		return fixed('t', 1)
	}
	return fixed('t', 0)
}

// Int8 returns a signed byte.
func Int8(v int8) Value { return fixed('b', uint64(v)) }

// Uint8 returns an unsigned byte.
func Uint8(v uint8) Value { return fixed('B', uint64(v)) }

// Int16 returns a signed 16-bit integer.
func Int16(v int16) Value { return fixed('s', uint64(v)) }

// Uint16 returns an unsigned 16-bit integer.
func Uint16(v uint16) Value { return fixed('u', uint64(v)) }

// Int32 returns a signed 32-bit integer.
func Int32(v int32) Value { return fixed('I', uint64(v)) }

// Uint32 returns an unsigned 32-bit integer.
func Uint32(v uint32) Value { return fixed('i', uint64(v)) }

// Int64 returns a signed 64-bit integer.
func Int64(v int64) Value { return fixed('l', uint64(v)) }

// Float32 returns a single-precision number.
func Float32(v float32) Value { return fixed('f', uint64(math.Float32bits(v))) }

// Float64 returns a double-precision number.
func Float64(v float64) Value { return fixed('d', math.Float64bits(v)) }

// Decimal returns digits divided by ten to the power of scale.
func Decimal(scale uint8, digits uint32) Value { return fixed('D', uint64(scale)<<32|uint64(digits)) }

// Timestamp returns a time in seconds since the epoch.
func Timestamp(seconds uint64) Value { return fixed('T', seconds) }

// Text returns a long string, which need not be UTF-8.
func Text(v string) Value { return Value{Type: 'S', Data: v} }

// Bytes returns a byte array.
func Bytes(v []byte) Value { return Value{Type: 'x', Data: string(v)} }

// Nested returns a table.
func Nested(fields ...Field) Value { return Value{Type: 'F', Table: append(Table{}, fields...)} }

// Array returns an array, whose values may differ in type.
func Array(values ...Value) Value { return Value{Type: 'A', Array: append([]Value{}, values...)} }

func (e encoder) table(t Table) encoder {
	var fields encoder
	for _, field := range t {
		fields = fields.short(field.Name).value(field.Value)
	}
	return e.long(string(fields))
}

func (e encoder) value(v Value) encoder {
	e = append(e, v.Type)
	switch v.Type {
	case 'F':
		return e.table(v.Table)
	case 'A':
		var values encoder
		for _, element := range v.Array {
			values = values.value(element)
		}
		return e.long(string(values))
	case 'S', 'x':
		return e.long(v.Data)
	default:
		return append(e, v.Data...)
	}
}

func (d *decoder) table() Table {
	table := Table{}
	d.each(func(fields *decoder) { table = append(table, Field{Name: fields.short(), Value: fields.value()}) })
	return table
}

func (d *decoder) value() Value {
	v := Value{Type: byte(d.uint(1))}
	switch v.Type {
	case 'F':
		v.Table = d.table()
	case 'A':
		v.Array = []Value{}
		d.each(func(values *decoder) { v.Array = append(v.Array, values.value()) })
	case 'S', 'x':
		v.Data = d.long()
	default:
		size, known := fixedSizes[v.Type]
		if !known {
			d.fail(fmt.Errorf("unknown field type %q", v.Type))
		}
		v.Data = string(d.take(size))
	}
	return v
}
