package management

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/internal/phash"
)

// The API writes a void value as the text "undefined", bytes that are not UTF-8
// as a sentence, and the decimal 314e-2 as the number 2.314. Imported, these
// match other messages than before. But a binding's properties_key ends in a
// hash of its real arguments, against which guesses at their types can be tried.
const (
	voidText     = "undefined"
	binaryPrefix = "Not UTF-8, base64 is: "
	// maxGuesses keeps a chance match of the 32-bit hash unlikely.
	maxGuesses = 1 << 14
)

// guess is what an argument may be on the broker.
type guess struct {
	amqpType phash.Atom
	value    any
	// label is the argument's entry in "argument_types", or "" if its JSON routes the same.
	label string
}

// markArgumentTypes replaces a binding's properties_key with "argument_types",
// for the arguments that JSON misrepresents, or with "uncertain_arguments", if
// their types cannot be established.
func markArgumentTypes(binding entry) {
	key := binding.text("properties_key")
	delete(binding, "properties_key")

	var arguments map[string]any
	decoder := json.NewDecoder(bytes.NewReader(binding["arguments"]))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments) // Some releases write no arguments as an empty list.
	// The broker sorts arguments before it hashes them.
	names := slices.Sorted(maps.Keys(arguments))
	ambiguous := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isAmbiguous(arguments[name]) })
	if len(ambiguous) == 0 {
		return
	}
	// Texts always encode.
	switch labels, found := findTypes(names, arguments, key); {
	case !found:
		binding["uncertain_arguments"], _ = json.Marshal(ambiguous)
	case len(labels) > 0:
		binding["argument_types"], _ = json.Marshal(labels)
	}
}

// IsBinaryText reports whether a text from the API may stand for bytes that are not UTF-8.
func IsBinaryText(text string) bool { return strings.HasPrefix(text, binaryPrefix) }

func isAmbiguous(value any) bool {
	switch v := value.(type) {
	case string:
		return v == voidText || strings.HasPrefix(v, binaryPrefix)
	case json.Number:
		return strings.ContainsAny(string(v), ".eE")
	case []any:
		return slices.ContainsFunc(v, isAmbiguous)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), isAmbiguous)
	}
	return false
}

// findTypes tries combinations of guesses until one has the hash in propertiesKey.
func findTypes(names []string, arguments map[string]any, propertiesKey string) (labels map[string]string, found bool) {
	hash, err := base64.RawURLEncoding.DecodeString(propertiesKey[strings.LastIndex(propertiesKey, "~")+1:])
	if err != nil || len(hash) != 4 {
		return nil, false
	}
	labels = map[string]string{}
	tried := 0
	var try func(h phash.State, rest []string) bool
	try = func(h phash.State, rest []string) bool {
		if len(rest) == 0 {
			return h.EndList() == phash.State(binary.BigEndian.Uint32(hash))
		}
		name := rest[0]
		for _, g := range guesses(arguments[name]) {
			if tried++; tried > maxGuesses {
				return false
			}
			if try(h.Add(phash.Tuple{name, g.amqpType, g.value}), rest[1:]) {
				if g.label != "" {
					labels[name] = g.label
				}
				return true
			}
		}
		return false
	}
	return labels, try(0, names)
}

// guesses lists what a value may be, the likeliest first. It has none for a
// table or an array.
func guesses(value any) []guess {
	switch v := value.(type) {
	case bool:
		return []guess{{"bool", phash.Atom(strconv.FormatBool(v)), ""}}
	case string:
		return textGuesses(v)
	case json.Number:
		return numberGuesses(v)
	}
	return nil
}

func textGuesses(text string) []guess {
	all := []guess{{"longstr", text, ""}, {"binary", text, ""}}
	if text == voidText {
		return append(all, guess{"void", phash.Atom(voidText), "void"})
	}
	if encoded, ok := strings.CutPrefix(text, binaryPrefix); ok {
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			label := "binary " + base64.StdEncoding.EncodeToString(data)
			return append(all, guess{"binary", string(data), label}, guess{"longstr", string(data), label})
		}
	}
	return all
}

func numberGuesses(number json.Number) (all []guess) {
	if integer, err := number.Int64(); err == nil {
		for _, name := range []phash.Atom{"long", "signedint", "short", "byte", "timestamp", "unsignedint", "unsignedshort", "unsignedbyte"} {
			all = append(all, guess{name, integer, ""})
		}
		return all
	}
	float, _ := number.Float64() // If it is out of range, no guess will match.
	all = []guess{{"double", float, ""}, {"float", float, ""}}

	before, after, _ := strings.Cut(strconv.FormatFloat(float, 'f', -1, 64), ".")
	scale, err := strconv.ParseUint(before, 10, 8)
	if err != nil {
		return all
	}
	// The number has lost the trailing zeros of the decimal's value.
	const maxDigits = 10
	for ; len(after) <= maxDigits; after += "0" {
		if value, err := strconv.ParseUint(after, 10, 32); err == nil {
			all = append(all, guess{"decimal", phash.Tuple{int64(scale), int64(value)}, fmt.Sprintf("decimal %de-%d", value, scale)})
		}
	}
	return all
}
