package amqp10

import (
	"encoding/binary"
	"iter"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

// The format codes of AMQP 1.0, part 1.6. The high four bits give the width.
const (
	described  = 0x00
	null       = 0x40
	boolTrue   = 0x41
	boolFalse  = 0x42
	uint0      = 0x43
	ulong0     = 0x44
	list0      = 0x45
	ubyte      = 0x50
	signedByte = 0x51
	smallUint  = 0x52
	smallUlong = 0x53
	smallInt   = 0x54
	smallLong  = 0x55
	boolean    = 0x56
	ushort     = 0x60
	short      = 0x61
	fullUint   = 0x70
	fullInt    = 0x71
	float      = 0x72
	char       = 0x73
	fullUlong  = 0x80
	fullLong   = 0x81
	double     = 0x82
	timestamp  = 0x83
	uuid       = 0x98
	binary8    = 0xa0
	string8    = 0xa1
	symbol8    = 0xa3
	binary32   = 0xb0
	string32   = 0xb1
	symbol32   = 0xb3
	list8      = 0xc0
	map8       = 0xc1
	list32     = 0xd0
	map32      = 0xd1
	array8     = 0xe0
	array32    = 0xf0
)

// Elements such as null take no room in an array, so its size does not bound their number.
const maxEmptyElements = 255

// value is an encoded value without its size prefix. The zero value is absent.
type value struct {
	code byte
	data []byte
}

// cutValue splits off the first value. A descriptor is skipped: nothing in
// AMQP 0-9-1 could hold it.
func cutValue(b []byte) (v value, rest []byte, ok bool) {
	code, b, ok := cutConstructor(b)
	if !ok {
		return value{}, nil, false
	}
	return cutData(code, b)
}

func cutConstructor(b []byte) (code byte, rest []byte, ok bool) {
	for len(b) > 1 && b[0] == described {
		if _, b, ok = cutData(b[1], b[2:]); !ok {
			return 0, nil, false
		}
	}
	if len(b) == 0 {
		return 0, nil, false
	}
	return b[0], b[1:], true
}

func cutData(code byte, b []byte) (v value, rest []byte, ok bool) {
	var size uint64
	switch category := code >> 4; {
	case category < 0x4:
		return value{}, nil, false
	case category < 0xa:
		size = 1 << (category - 0x4) >> 1
	default:
		if size, b, ok = cutCount(code, b); !ok {
			return value{}, nil, false
		}
	}
	if size > uint64(len(b)) {
		return value{}, nil, false
	}
	return value{code, b[:size:size]}, b[size:], true
}

// cutCount splits off a size or a count, which is four bytes wide in the odd categories.
func cutCount(code byte, b []byte) (n uint64, rest []byte, ok bool) {
	switch wide := code&0x10 != 0; {
	case wide && len(b) >= 4:
		return uint64(binary.BigEndian.Uint32(b)), b[4:], true
	case !wide && len(b) >= 1:
		return uint64(b[0]), b[1:], true
	default:
		return 0, nil, false
	}
}

func (v value) present() bool  { return v.code != described && v.code != null }
func (v value) isBinary() bool { return v.code == binary8 || v.code == binary32 }
func (v value) isString() bool { return v.code == string8 || v.code == string32 }
func (v value) isText() bool   { return v.isString() || v.code == symbol8 || v.code == symbol32 }
func (v value) isList() bool   { return v.code == list0 || v.code == list8 || v.code == list32 }
func (v value) isMap() bool    { return v.code == map8 || v.code == map32 }
func (v value) isArray() bool  { return v.code == array8 || v.code == array32 }
func (v value) isUint() bool   { return v.code == uint0 || v.code == smallUint || v.code == fullUint }
func (v value) isUlong() bool  { return v.code == ulong0 || v.code == smallUlong || v.code == fullUlong }

func (v value) isTrue() bool { return v.code == boolTrue || v.code == boolean && v.data[0] != 0 }

func (v value) unsigned() uint64 { return wire.Unsigned(v.data) }
func (v value) signed() int64    { return wire.Signed(v.data) }

// items yields the elements of a list or an array, or a map's keys and values
// in turn. It stops at malformed bytes.
func (v value) items() iter.Seq[value] {
	return func(yield func(value) bool) {
		count, rest, ok := cutCount(v.code, v.data)
		var shared byte
		if ok && v.isArray() {
			shared, rest, ok = cutConstructor(rest)
			count = min(count, uint64(len(rest))+maxEmptyElements)
		}
		for ; ok && count > 0; count-- {
			var item value
			if v.isArray() {
				item, rest, ok = cutData(shared, rest)
			} else {
				item, rest, ok = cutValue(rest)
			}
			if ok && !yield(item) {
				return
			}
		}
	}
}

// pairs yields a map's keys and values.
func (v value) pairs() iter.Seq2[value, value] {
	return func(yield func(key, item value) bool) {
		count, rest, ok := cutCount(v.code, v.data)
		for ; ok && v.isMap() && count > 1; count -= 2 {
			var key, item value
			if key, rest, ok = cutValue(rest); !ok {
				return
			}
			if item, rest, ok = cutValue(rest); !ok || !yield(key, item) {
				return
			}
		}
	}
}

// get looks up a string or a symbol in a map.
func (v value) get(name string) value {
	for key, item := range v.pairs() {
		if key.isText() && string(key.data) == name {
			return item
		}
	}
	return value{}
}

// fields fills dst with a list's first elements.
func (v value) fields(dst []value) {
	count, rest, ok := cutCount(v.code, v.data)
	for i := 0; ok && v.isList() && i < len(dst) && uint64(i) < count; i++ {
		dst[i], rest, ok = cutValue(rest)
	}
}
