// Package phash computes erlang:phash2, by which the broker names bindings and picks consistent-hash buckets.
package phash

import (
	"encoding/binary"
	"math"
)

// Atom is an Erlang atom. A binary is a string, and a number an int64 or a float64.
type Atom string

// Tuple is an Erlang tuple.
type Tuple []any

// State is the running hash of erlang:phash2, which Erlang defines to be the same on
// every machine and release. Terms are added in the order in which they are written.
type State uint32

const goldenRatio = 0x9e3779b9

// Add takes any term but a list.
func (h State) Add(term any) State {
	switch t := term.(type) {
	case Atom:
		return h.addWords(3, hashAtom(t), 0)
	case Tuple:
		h = h.addWords(9, uint32(len(t)), 0)
		for _, element := range t {
			h = h.Add(element)
		}
	case string:
		return h.addBinary(t)
	case int64:
		return h.addInteger(t)
	case float64:
		bits := math.Float64bits(t)
		return h.addWords(12, uint32(bits>>32), uint32(bits))
	}
	return h
}

// EndList closes a list whose elements have been added.
func (h State) EndList() State { return h.addWords(2, 2, 0) }

// Sum returns what erlang:phash2/1 does, which has 27 bits.
func (h State) Sum() uint32 { return uint32(h) & (1<<27 - 1) }

// addWords mixes in two words, under the number that Erlang gives their kind of term.
func (h State) addWords(kind, first, second uint32) State {
	_, _, c := mix(kind*goldenRatio+first, kind*goldenRatio+second, uint32(h))
	return State(c)
}

func (h State) addInteger(n int64) State {
	const smallLimit = 1 << 27
	switch {
	case n >= smallLimit:
		return h.addWords(11, uint32(n), uint32(n>>32))
	case n < -smallLimit:
		return h.addWords(10, uint32(-n), uint32(uint64(-n)>>32))
	case n < 0:
		h = h.addWords(1, uint32(-n), 0)
	}
	return h.addWords(1, uint32(n), 0)
}

func (h State) addBinary(text string) State {
	const kind, blockSize = 13, 12
	a, b, c := uint32(goldenRatio), uint32(goldenRatio), uint32(h)+kind*goldenRatio&math.MaxUint32
	if text == "" {
		return State(c)
	}
	word, rest := binary.LittleEndian.Uint32, []byte(text)
	for ; len(rest) >= blockSize; rest = rest[blockSize:] {
		a, b, c = mix(a+word(rest), b+word(rest[4:]), c+word(rest[8:]))
	}
	var last [blockSize]byte
	copy(last[:], rest)
	_, _, c = mix(a+word(last[:]), b+word(last[4:]), c+word(last[8:])<<8+uint32(len(text)))
	return State(c)
}

func hashAtom(name Atom) (h uint32) {
	for _, letter := range []byte(name) {
		h = h<<4 + uint32(letter)
		top := h & 0xf0000000
		h ^= top ^ top>>24
	}
	return h
}

// mix is Bob Jenkins's, from lookup2.
func mix(a, b, c uint32) (uint32, uint32, uint32) {
	for _, shifts := range [][3]int{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shifts[0]
		b = (b - c - a) ^ a<<shifts[1]
		c = (c - a - b) ^ b>>shifts[2]
	}
	return a, b, c
}
