package amqp10

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// maxDepth bounds the nesting of lists and maps; deeper values are lost.
const maxDepth = 32

type field struct {
	name  string
	value content.Value
}

func (c *converter) convertAnnotations() {
	for range c.deliveryAnnotations.pairs() {
		c.lost |= LostAnnotations
	}
	for key, item := range c.annotations.pairs() {
		switch name := string(key.data); {
		case !fits(key), !strings.HasPrefix(name, "x-"), name == "x-death":
			c.lost |= LostAnnotations
		case name == exchangeAnnotation, name == routingKeyAnnotation, strings.HasPrefix(name, "x-basic-"):
			// These become the route and properties.
		case name == "x-cc":
			c.addHeader("CC", item)
		case name == "x-opt-rabbitmq-received-time" && item.code == timestamp:
			c.headers = append(c.headers, field{"timestamp_in_ms", content.Value{Kind: content.Int64, Data: item.data}})
		case name == deathsAnnotation && item.isArray():
			c.headers = append(c.headers, field{"x-death", c.deaths(item)})
		default:
			c.addHeader(name, item)
		}
	}
}

func (c *converter) convertApplicationProperties() {
	for key, item := range c.application.pairs() {
		if fits(key) {
			c.addHeader(string(key.data), item)
		} else {
			c.lost |= LostValues
		}
	}
}

func (c *converter) addHeader(name string, v value) {
	if converted, ok := c.fieldValue(v, 0); ok {
		c.headers = append(c.headers, field{name, converted})
	}
}

// finishHeaders sorts the headers and keeps the first of each name, as the broker does.
func (c *converter) finishHeaders() {
	if len(c.headers) == 0 {
		return
	}
	slices.SortStableFunc(c.headers, func(a, b field) int { return strings.Compare(a.name, b.name) })
	var table content.Table
	for i, header := range c.headers {
		if i > 0 && header.name == c.headers[i-1].name {
			c.lost |= LostValues
			continue
		}
		table = table.With(header.name, header.value)
	}
	c.out.SetHeaders(table)
}

// sameBytes are the types that both protocols encode alike.
var sameBytes = map[byte]content.Kind{
	boolean: content.Bool, ubyte: content.Uint8, signedByte: content.Int8,
	ushort: content.Uint16, short: content.Int16, fullUint: content.Uint32, fullInt: content.Int32,
	fullLong: content.Int64, float: content.Float32, double: content.Float64,
	string8: content.String, string32: content.String, null: content.Void,
}

func (c *converter) fieldValue(v value, depth int) (content.Value, bool) {
	if c.keepAsText {
		if text, ok := asText(v); ok {
			return text, true
		}
	}
	if kind, ok := sameBytes[v.code]; ok {
		return content.Value{Kind: kind, Data: v.data}, true
	}
	switch {
	case v.code == boolTrue:
		return number(content.Bool, 1, 1), true
	case v.code == boolFalse:
		return number(content.Bool, 1, 0), true
	case v.isUint():
		return number(content.Uint32, 4, v.unsigned()), true
	case v.code == smallInt:
		return number(content.Int32, 4, uint64(v.signed())), true
	case v.code == smallLong:
		return number(content.Int64, 8, uint64(v.signed())), true
	case v.code == timestamp:
		return number(content.Time, 8, c.seconds(v)), true
	case v.isUlong():
		c.lost |= LostTypes
		return number(content.Int64, 8, v.unsigned()), true
	case v.isText(), v.isBinary():
		c.lost |= LostTypes
		return content.Value{Kind: content.String, Data: v.data}, true
	case (v.isList() || v.isArray()) && depth < maxDepth:
		return c.array(v, depth+1), true
	case v.isMap() && depth < maxDepth:
		return c.table(v, depth+1), true
	default:
		c.lost |= LostValues
		return content.Value{}, false
	}
}

func (c *converter) array(v value, depth int) content.Value {
	var elements []byte
	for item := range v.items() {
		if converted, ok := c.fieldValue(item, depth); ok {
			elements = converted.Append(elements)
		}
	}
	return content.Value{Kind: content.Array, Data: elements}
}

func (c *converter) table(v value, depth int) content.Value {
	var table content.Table
	for key, item := range v.pairs() {
		if converted, ok := c.fieldValue(item, depth); ok && fits(key) {
			table = table.With(string(key.data), converted)
		} else {
			c.lost |= LostValues
		}
	}
	return content.Value{Kind: content.Nested, Data: table}
}

// deathFields pairs the keys of a dead-letter record with their AMQP 0-9-1 names.
var deathFields = [...]struct{ from, to string }{
	{"count", "count"}, {"reason", "reason"}, {"queue", "queue"},
	{"first-time", "time"}, {"exchange", "exchange"}, {"routing-keys", "routing-keys"},
}

func (c *converter) deaths(records value) content.Value {
	var elements []byte
	for record := range records.items() {
		var table content.Table
		if ttl := record.get("ttl"); ttl.isUint() {
			text := strconv.AppendUint(nil, ttl.unsigned(), 10)
			table = table.With("original-expiration", content.Value{Kind: content.String, Data: text})
		}
		for _, name := range deathFields {
			if converted, ok := c.fieldValue(record.get(name.from), 1); ok {
				table = table.With(name.to, converted)
			}
		}
		elements = content.Value{Kind: content.Nested, Data: table}.Append(elements)
	}
	return content.Value{Kind: content.Array, Data: elements}
}

func number(kind content.Kind, width int, n uint64) content.Value {
	return content.Value{Kind: kind, Data: binary.BigEndian.AppendUint64(nil, n)[8-width:]}
}

const deathsAnnotation = "x-opt-deaths"

// IsDeadLetter reports whether a queue has dead-lettered the message.
func (q Queued) IsDeadLetter() bool { return q.annotations.get(deathsAnnotation).present() }
