package export

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// maxHeaderDepth keeps a line within the nesting that JSON tools accept. What
// lies deeper is given in its wire form.
const maxHeaderDepth = 32

// line is one exported message. It borrows the record that it describes.
// A field that holds text is a string, or a binaryValue if the bytes are not text.
type line struct {
	Vhost      string         `json:"vhost"`
	Queue      string         `json:"queue"`
	BackedUpAt int64          `json:"backed_up_at"`
	Offset     *int64         `json:"offset,omitempty"`
	StoredAt   *int64         `json:"stored_at,omitempty"`
	Exchange   any            `json:"exchange,omitempty"`
	RoutingKey any            `json:"routing_key,omitempty"`
	Properties lineProperties `json:"properties"`
	// RawProperties replaces properties that cannot be parsed.
	RawProperties []byte `json:"properties_base64,omitempty"`
	Body          *text  `json:"body,omitempty"`
	BinaryBody    []byte `json:"body_base64,omitempty"`
	// Entry is the whole stream entry or AMQP 1.0 message, where the fields above leave something out.
	Entry []byte `json:"entry_base64,omitempty"`

	body text
}

type lineProperties struct {
	ContentType     any                   `json:"content_type,omitempty"`
	ContentEncoding any                   `json:"content_encoding,omitempty"`
	DeliveryMode    any                   `json:"delivery_mode,omitempty"`
	Priority        any                   `json:"priority,omitempty"`
	CorrelationID   any                   `json:"correlation_id,omitempty"`
	ReplyTo         any                   `json:"reply_to,omitempty"`
	Expiration      any                   `json:"expiration,omitempty"`
	MessageID       any                   `json:"message_id,omitempty"`
	Timestamp       any                   `json:"timestamp,omitempty"`
	Type            any                   `json:"type,omitempty"`
	UserID          any                   `json:"user_id,omitempty"`
	AppID           any                   `json:"app_id,omitempty"`
	ClusterID       any                   `json:"cluster_id,omitempty"`
	Headers         map[string]typedValue `json:"headers,omitzero"`
}

type typedValue struct {
	Type  string `json:"type"`
	Value any    `json:"value"`
}

type binaryValue struct {
	Data []byte `json:"base64"`
}

// text marshals as a string, without the copy that converting it would make.
type text []byte

func (t text) MarshalText() ([]byte, error) { return t, nil }

// describe fills l from r.
func (l *line) describe(queue *manifest.Queue, r *message.Message) {
	*l = line{Vhost: queue.Vhost, Queue: queue.Name, BackedUpAt: r.CapturedAt}
	m := amqp10.Converted{Message: *r, Routed: true}
	if r.Kind.HasSections() {
		m = amqp10.ToAMQP091(r.Body)
	}
	if r.Kind == message.FromStream {
		l.Offset, l.StoredAt = &r.Offset, &r.StoredAt
	}
	properties, err := content.Parse(m.Properties)
	if err != nil {
		properties, l.RawProperties = content.Properties{}, m.Properties
	}

	l.Properties = describeProperties(&properties)
	if m.Routed {
		l.Exchange, l.RoutingKey = textOrBinary(m.Exchange), textOrBinary(m.RoutingKey)
	}
	if isText(m.Body) {
		l.body, l.Body = m.Body, &l.body
	} else {
		l.BinaryBody = m.Body
	}
	if m.Lost&^amqp10.LostEncoding != 0 { // With LostEncoding the body is the entry.
		l.Entry = r.Body
	}
}

func describeProperties(p *content.Properties) lineProperties {
	textOf := func(property content.Property) any {
		if value, ok := p.Text(property); ok {
			return textOrBinary(value)
		}
		return nil
	}
	described := lineProperties{
		ContentType:     textOf(content.ContentType),
		ContentEncoding: textOf(content.ContentEncoding),
		DeliveryMode:    ifPresent(p.Octet(content.DeliveryMode)),
		Priority:        ifPresent(p.Octet(content.Priority)),
		CorrelationID:   textOf(content.CorrelationID),
		ReplyTo:         textOf(content.ReplyTo),
		Expiration:      textOf(content.Expiration),
		MessageID:       textOf(content.MessageID),
		Timestamp:       ifPresent(p.Timestamp()),
		Type:            textOf(content.Type),
		UserID:          textOf(content.UserID),
		AppID:           textOf(content.AppID),
		ClusterID:       textOf(content.ClusterID),
	}
	if p.Has(content.Headers) {
		described.Headers = describeTable(p.Headers(), 0)
	}
	return described
}

func ifPresent[T any](value T, present bool) any {
	if !present {
		return nil
	}
	return value
}

// describeTable keeps the first of fields that share a name, as the broker does.
func describeTable(table content.Table, depth int) map[string]typedValue {
	described := map[string]typedValue{}
	for name, value := range table.All() {
		key := string(name)
		if !isText(name) {
			key = fmt.Sprintf("%+q", name)
		}
		if _, taken := described[key]; !taken {
			described[key] = describeValue(value, depth)
		}
	}
	return described
}

var kindNames = map[content.Kind]string{
	content.Bool: "bool", content.Void: "void", content.Time: "timestamp", content.Decimal: "decimal",
	content.Int8: "int8", content.Int16: "int16", content.Int32: "int32", content.Int64: "int64",
	content.Uint8: "uint8", content.Uint16: "uint16", content.Uint32: "uint32",
	content.Float32: "float32", content.Float64: "float64",
	content.String: "string", content.Bytes: "bytes", content.Array: "array", content.Nested: "table",
}

func describeValue(v content.Value, depth int) typedValue {
	described := typedValue{Type: kindNames[v.Kind]}
	switch kind := v.Kind; {
	case kind == content.Void:
	case kind == content.Bool:
		described.Value = v.Data[0] != 0
	case kind == content.String:
		described.Value = textOrBinary(v.Data)
	case kind == content.Time:
		described.Value = binary.BigEndian.Uint64(v.Data)
	case kind == content.Float32:
		described.Value = number(math.Float32frombits(binary.BigEndian.Uint32(v.Data)))
	case kind == content.Float64:
		described.Value = number(math.Float64frombits(binary.BigEndian.Uint64(v.Data)))
	case kind == content.Decimal:
		described.Value = v.DecimalText() // A JSON number would be read as a float.
	case kind == content.Nested && depth < maxHeaderDepth:
		described.Value = describeTable(v.Data, depth+1)
	case kind == content.Array && depth < maxHeaderDepth:
		elements := []typedValue{}
		for element := range v.Elements() {
			elements = append(elements, describeValue(element, depth+1))
		}
		described.Value = elements
	default:
		if integer, ok := v.Int(); ok {
			described.Value = integer
		} else {
			described.Value = binaryValue{v.Data}
		}
	}
	return described
}

// number spells out the floats that JSON has no number for.
func number[T float32 | float64](f T) any {
	if math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) {
		return fmt.Sprint(f)
	}
	return f
}

func textOrBinary(data []byte) any {
	if isText(data) {
		return string(data)
	}
	return binaryValue{data}
}

// isText reports whether data is UTF-8 that a terminal can only display: it has
// no control characters but tabs and line ends.
func isText(data []byte) bool {
	for i, c := range data {
		if ' ' <= c && c <= '~' {
			continue
		}
		isC1 := c == 0xc2 && i+1 < len(data) && data[i+1] < 0xa0
		if isC1 || c < utf8.RuneSelf && c != '\t' && c != '\n' && c != '\r' {
			return false
		}
	}
	return utf8.Valid(data)
}
