package amqp091

import "iter"

// Table is the fields of a field table in wire form, without its length.
type Table []byte

// All yields each field's name and value. It stops at malformed bytes, which
// a broker never delivers.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for rest := t; len(rest) > 0; {
			name, value, next, ok := rest.cutField()
			if !ok || !yield(name, value) {
				return
			}
			rest = next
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
	for len(t) > 0 {
		name, _, rest, ok := t.cutField()
		if !ok {
			return append(dst, t...)
		}
		if !drop(name) {
			dst = append(dst, t[:len(t)-len(rest)]...)
		}
		t = rest
	}
	return dst
}

func (t Table) cutField() (name []byte, value Value, rest Table, ok bool) {
	if name, rest, ok = cut(t, 1, 0); ok {
		value, rest, ok = cutValue(rest)
	}
	return name, value, rest, ok
}
