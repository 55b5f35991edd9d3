package definitions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Table is a JSON object. Its numbers are [json.Number], so none loses digits.
type Table map[string]any

// TableOf decodes the fields of a JSON object that has been split already.
func TableOf(fields map[string]json.RawMessage) Table {
	table := Table{}
	for name, text := range fields {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var value any
		_ = decoder.Decode(&value) // The whole was JSON, so each part of it is.
		table[name] = value
	}
	return table
}

// Text returns a string value, or "".
func (t Table) Text(key string) string {
	text, _ := t[key].(string)
	return text
}

// Flag reports whether a value is true.
func (t Table) Flag(key string) bool {
	flag, _ := t[key].(bool)
	return flag
}

// Int returns a value that is a whole number.
func (t Table) Int(key string) (int64, bool) {
	number, _ := t[key].(json.Number)
	n, err := number.Int64()
	return n, err == nil
}

// Table returns a nested object, or nil.
func (t Table) Table(key string) Table { return asTable(t[key]) }

// Has reports whether the key is set.
func (t Table) Has(key string) bool { return t[key] != nil }

// Keys returns the keys in order.
func (t Table) Keys() []string { return slices.Sorted(maps.Keys(t)) }

// KeysWhere returns, in order, the keys that match accepts.
func (t Table) KeysWhere(match func(key string) bool) []string {
	return slices.DeleteFunc(t.Keys(), func(key string) bool { return !match(key) })
}

// Clone returns a shallow copy, which is never nil.
func (t Table) Clone() Table {
	clone := make(Table, len(t)+1)
	maps.Copy(clone, t)
	return clone
}

// With returns a copy with one key set.
func (t Table) With(key string, value any) Table {
	changed := t.Clone()
	changed[key] = value
	return changed
}

// Without returns a copy without the given keys.
func (t Table) Without(keys ...string) Table {
	changed := t.Clone()
	maps.DeleteFunc(changed, func(key string, _ any) bool { return slices.Contains(keys, key) })
	return changed
}

// Only returns a copy with no keys but the given ones.
func (t Table) Only(keys ...string) Table {
	kept := Table{}
	for _, key := range keys {
		if t.Has(key) {
			kept[key] = t[key]
		}
	}
	return kept
}

// JSON returns the table as a JSON object.
func (t Table) JSON() string {
	// A table holds only what was decoded from JSON, so it always encodes.
	encoded, _ := json.Marshal(t.Clone())
	return string(encoded)
}

// Leaves returns the values in the table, at any depth, that are neither lists nor objects.
func (t Table) Leaves() []any { return appendLeaves(nil, t) }

func appendLeaves(leaves []any, value any) []any {
	children, isList := value.([]any)
	if shapeOf(value) == anObject {
		children = slices.Collect(maps.Values(asTable(value)))
	} else if !isList {
		return append(leaves, value)
	}
	for _, child := range children {
		leaves = appendLeaves(leaves, child)
	}
	return leaves
}

func asTable(value any) Table {
	if table, ok := value.(Table); ok {
		return table
	}
	decoded, _ := value.(map[string]any)
	return decoded
}

// canonical writes a value so that equal ones read the same, and so that it is
// safe to print.
func canonical(value any) string {
	var parts []string
	switch v := value.(type) {
	case nil:
		return "unset"
	case string:
		return strconv.Quote(v)
	case json.Number:
		if float, err := v.Float64(); err == nil && strings.ContainsAny(string(v), ".eE") {
			return strconv.FormatFloat(float, 'g', -1, 64)
		}
	case []any:
		for _, element := range v {
			parts = append(parts, canonical(element))
		}
		if len(parts) == 0 {
			// The broker writes an empty object as an empty list.
			return "{}"
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Table, map[string]any:
		table := asTable(v)
		for _, key := range table.Keys() {
			parts = append(parts, strconv.Quote(key)+": "+canonical(table[key]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(value)
}
