package filter

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// maxDepth bounds the search of nested arrays and tables, whose depth a publisher decides.
const maxDepth = 32

// header is the condition on one header. In its name, a dot may lead into a table.
type header struct{ name, pattern string }

func (h header) matches(headers content.Table) bool {
	return search(content.Value{Kind: content.Nested, Data: headers}, h.name, h.pattern, 0)
}

func (h header) isIn(headers content.Table) bool { return header{h.name, "*"}.matches(headers) }

// search reports whether a value at the dotted path below v matches. Any element stands for its array.
func search(v content.Value, path, pattern string, depth int) bool {
	switch {
	case path == "" && pattern == "*":
		return true
	case depth > maxDepth:
		return false
	case v.Kind == content.Array:
		for element := range v.Elements() {
			if search(element, path, pattern, depth+1) {
				return true
			}
		}
	case path == "":
		return slices.ContainsFunc(spellings(v), func(text string) bool { return config.MatchAny([]string{pattern}, text) })
	case v.Kind == content.Nested:
		for name, field := range content.Table(v.Data).All() {
			if rest, found := below(path, name); found && search(field, rest, pattern, depth+1) {
				return true
			}
		}
	}
	return false
}

// below returns what is left of a path that begins with a field's name.
func below(path string, name []byte) (rest string, found bool) {
	if len(path) < len(name) || path[:len(name)] != string(name) {
		return "", false
	}
	rest, dotted := strings.CutPrefix(path[len(name):], ".")
	return rest, dotted == (rest != "")
}

// spellings are the ways in which a person writes a value, among them the way of an export.
func spellings(v content.Value) []string {
	switch v.Kind {
	case content.String:
		return []string{string(v.Data)}
	case content.Bytes:
		return []string{string(v.Data), base64.StdEncoding.EncodeToString(v.Data)}
	case content.Bool:
		return []string{strconv.FormatBool(v.Data[0] != 0)}
	case content.Void:
		return []string{"null"}
	case content.Time:
		seconds := binary.BigEndian.Uint64(v.Data)
		return []string{strconv.FormatUint(seconds, 10), time.Unix(int64(seconds), 0).UTC().Format(time.RFC3339)}
	case content.Float32:
		return fraction(strconv.FormatFloat(float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), 'f', -1, 32))
	case content.Float64:
		return fraction(strconv.FormatFloat(math.Float64frombits(binary.BigEndian.Uint64(v.Data)), 'f', -1, 64))
	case content.Decimal:
		return fraction(v.DecimalText())
	default:
		if n, isInteger := v.Int(); isInteger {
			return []string{strconv.FormatInt(n, 10)}
		}
		return nil
	}
}

// fraction spells a number with and without zeros at the end of its fraction.
func fraction(number string) []string {
	if !strings.Contains(number, ".") {
		return []string{number, number + ".0"}
	}
	return []string{number, strings.TrimSuffix(strings.TrimRight(number, "0"), ".")}
}
