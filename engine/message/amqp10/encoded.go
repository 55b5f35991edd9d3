package amqp10

import (
	"encoding/binary"
	"math"
)

// Encoded is one value in wire form, as the frames of the protocol carry it. An
// empty Encoded is null, and a value of another type than is asked for reads as zero.
type Encoded []byte

// Bool encodes a boolean.
func Bool(b bool) Encoded {
	if b {
		return Encoded{boolTrue}
	}
	return Encoded{boolFalse}
}

// Ubyte encodes a ubyte.
func Ubyte(n uint8) Encoded { return Encoded{ubyte, n} }

// Uint encodes a uint.
func Uint(n uint32) Encoded { return binary.BigEndian.AppendUint32(Encoded{fullUint}, n) }

// Int encodes an int.
func Int(n int32) Encoded { return binary.BigEndian.AppendUint32(Encoded{fullInt}, uint32(n)) }

// String encodes a string.
func String(s string) Encoded { return sized(string32, s) }

// Symbol encodes a symbol.
func Symbol(s string) Encoded { return sized(symbol32, s) }

// Binary encodes bytes.
func Binary(s string) Encoded { return sized(binary32, s) }

func sized(code byte, s string) Encoded {
	return append(binary.BigEndian.AppendUint32(Encoded{code}, uint32(len(s))), s...)
}

// Map encodes keys and values, given in turn.
func Map(items ...Encoded) Encoded { return appendCompound(nil, map32, items) }

// AppendComposite adds a described list, such as a performative, to dst.
func AppendComposite(dst []byte, descriptor byte, fields ...Encoded) Encoded {
	return appendCompound(append(dst, described, smallUlong, descriptor), list32, fields)
}

// appendCompound takes list32 or map32, and uses the short form where that fits.
func appendCompound(dst []byte, code byte, items []Encoded) []byte {
	size := 0
	for _, item := range items {
		size += max(1, len(item))
	}
	if size < math.MaxUint8 {
		dst = append(dst, code&^0x10, byte(size+1), byte(len(items)))
	} else {
		dst = binary.BigEndian.AppendUint32(append(dst, code), uint32(size+4))
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(items)))
	}
	for _, item := range items {
		if len(item) == 0 {
			dst = append(dst, null)
		}
		dst = append(dst, item...)
	}
	return dst
}

// Composite reads the described list at the start of e. It fills fields with the
// list's first elements, and returns what follows the list.
func (e Encoded) Composite(fields []Encoded) (descriptor uint64, rest []byte, ok bool) {
	clear(fields)
	if len(e) < 2 || e[0] != described {
		return 0, nil, false
	}
	name, rest, ok := cutData(e[1], e[2:])
	if !ok || !name.isUlong() {
		return 0, nil, false
	}
	list, rest, ok := cutValue(rest)
	if !ok || !list.isList() {
		return 0, nil, false
	}
	list.appendElements(fields[:0], len(fields))
	return name.unsigned(), rest, true
}

// appendElements adds to dst at most limit elements of a list, or keys and values of a map.
func (v value) appendElements(dst []Encoded, limit int) []Encoded {
	count, rest, ok := cutCount(v.code, v.data)
	for n := min(count, uint64(limit)); ok && n > 0; n-- {
		start := rest
		if _, rest, ok = cutValue(start); ok {
			dst = append(dst, start[:len(start)-len(rest)])
		}
	}
	return dst
}

func (e Encoded) value() value {
	v, _, _ := cutValue(e)
	return v
}

// Present reports whether e is anything but null.
func (e Encoded) Present() bool { return e.value().present() }

// True reports whether e is the boolean true.
func (e Encoded) True() bool { return e.value().isTrue() }

// Uint32 reads a ubyte, a ushort or a uint.
func (e Encoded) Uint32() uint32 {
	if v := e.value(); v.isUint() || v.code == ubyte || v.code == ushort {
		return uint32(v.unsigned())
	}
	return 0
}

// Text reads a string or a symbol.
func (e Encoded) Text() string {
	if v := e.value(); v.isText() {
		return string(v.data)
	}
	return ""
}

// Has reports whether e is the given symbol, or an array that includes it.
func (e Encoded) Has(symbol string) bool {
	if v := e.value(); v.isArray() {
		for item := range v.items() {
			if string(item.data) == symbol {
				return true
			}
		}
	}
	return e.Text() == symbol
}
