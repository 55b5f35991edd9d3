// Package wire reads big-endian fields from bytes that may be cut short.
package wire

// Cursor reads from the front. Past the end it yields zeros and sets Short, so
// that a caller checks once.
type Cursor struct {
	Rest  []byte
	Short bool
}

// Take returns the next n bytes, without a copy.
func (c *Cursor) Take(n uint32) []byte {
	if uint64(n) > uint64(len(c.Rest)) {
		c.Rest, c.Short = nil, true
		return nil
	}
	taken := c.Rest[:n:n]
	c.Rest = c.Rest[n:]
	return taken
}

// Prefixed returns bytes that follow their length, which is width bytes wide.
func (c *Cursor) Prefixed(width uint32) []byte { return c.Take(uint32(c.number(width))) }

// Uint8 reads one byte.
func (c *Cursor) Uint8() uint8 { return uint8(c.number(1)) }

// Uint16 reads two bytes.
func (c *Cursor) Uint16() uint16 { return uint16(c.number(2)) }

// Uint32 reads four bytes.
func (c *Cursor) Uint32() uint32 { return uint32(c.number(4)) }

// Uint64 reads eight bytes.
func (c *Cursor) Uint64() uint64 { return c.number(8) }

// Int64 reads eight bytes, with a sign.
func (c *Cursor) Int64() int64 { return int64(c.number(8)) }

func (c *Cursor) number(width uint32) uint64 { return Unsigned(c.Take(width)) }

// Unsigned reads a number of any width up to eight bytes.
func Unsigned(digits []byte) (n uint64) {
	for _, digit := range digits {
		n = n<<8 | uint64(digit)
	}
	return n
}

// Signed is like [Unsigned], and extends the sign.
func Signed(digits []byte) int64 {
	unused := 64 - 8*len(digits)
	return int64(Unsigned(digits)<<unused) >> unused
}
