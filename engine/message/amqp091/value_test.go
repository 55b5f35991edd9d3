package amqp091

import (
	"bytes"
	"slices"
	"testing"
)

func TestMalformedFieldsAreKeptButNeverYielded(t *testing.T) {
	sound := Table{}.With("a", Value{Kind: Void})
	for _, tail := range []string{"\x05b", "\x01b", "\x01b?\x01cV", "\x01bS\x00\x00\x00\x09x", "\x01bl\x00"} {
		table := slices.Concat(sound, Table(tail))
		if _, found := table.Get("b"); found {
			t.Errorf("%q yields a field", tail)
		}
		if kept := table.AppendWithout(nil, func([]byte) bool { return true }); string(kept) != tail {
			t.Errorf("%q became %q", tail, kept)
		}
	}
}

func TestOnlySignedKindsExtendTheSign(t *testing.T) {
	for kind, want := range map[Kind]int64{Int8: -1, Int16: -1, Int32: -1, Int64: -1, Uint8: 1<<8 - 1, Uint16: 1<<16 - 1, Uint32: 1<<32 - 1} {
		_, size, _ := kind.layout()
		if got, ok := (Value{Kind: kind, Data: bytes.Repeat([]byte{0xff}, size)}).Int(); got != want || !ok {
			t.Errorf("kind %c is %d, %v; want %d", kind, got, ok, want)
		}
	}
}
