package frames

import (
	"encoding/binary"
	"io"
)

// An encoder appends big-endian values.
type encoder []byte

func (e encoder) uint(size int, v uint64) encoder {
	return append(e, binary.BigEndian.AppendUint64(nil, v)[8-size:]...)
}

func (e encoder) short(s string) encoder { return append(e.uint(1, uint64(len(s))), s...) }

func (e encoder) long(s string) encoder { return append(e.uint(4, uint64(len(s))), s...) }

// A decoder reads big-endian values. After its first error it yields zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail(err error) {
	if d.err == nil && err != nil {
		d.rest, d.err = nil, err
	}
}

func (d *decoder) take(size int) []byte {
	if size > len(d.rest) {
		d.fail(io.ErrUnexpectedEOF)
		return nil
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *decoder) uint(size int) (v uint64) {
	for _, b := range d.take(size) {
		v = v<<8 | uint64(b)
	}
	return v
}

func (d *decoder) short() string { return string(d.take(int(d.uint(1)))) }

func (d *decoder) long() string { return string(d.take(int(d.uint(4)))) }

// each calls read until it has used up the length-prefixed section that comes next.
func (d *decoder) each(read func(*decoder)) {
	section := &decoder{rest: d.take(int(d.uint(4)))}
	for len(section.rest) > 0 {
		read(section)
	}
	d.fail(section.err)
}
