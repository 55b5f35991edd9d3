package amqp10

import (
	"bytes"
	"net/url"
	"strconv"
	"unicode/utf8"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// The annotations in which RabbitMQ keeps what an AMQP 0-9-1 publisher sent.
const (
	exchangeAnnotation     = "x-exchange"
	routingKeyAnnotation   = "x-routing-key"
	deliveryModeAnnotation = "x-basic-delivery-mode"
	priorityAnnotation     = "x-basic-priority"
	expirationAnnotation   = "x-basic-expiration"
	typeAnnotation         = "x-basic-type"
)

const (
	transient  = 1
	persistent = 2
	// encodedBodyType marks a body that is still in AMQP 1.0 encoding.
	encodedBodyType = "amqp-1.0"
)

// Converted is a stream entry as AMQP 0-9-1 would deliver it.
type Converted struct {
	message.Message

	// Routed says that the entry recorded its Exchange and RoutingKey. Otherwise
	// the broker gives the default exchange and the stream's name.
	Routed bool
	Lost   Loss
}

// ToAMQP091 converts an entry by the rules of RabbitMQ 4. What the broker
// would fail on is left out and noted in Lost.
func ToAMQP091(entry []byte) Converted {
	var c converter
	m := Converted{Message: message.Message{Kind: message.FromQueue}}
	if !c.parse(entry) {
		m.Properties, m.Body, m.Lost = c.out.Append(nil), entry, LostEncoding
		return m
	}
	if key := c.annotations.get(routingKeyAnnotation); fits(key) {
		m.Routed, m.RoutingKey = true, key.data
		if exchange := c.annotations.get(exchangeAnnotation); fits(exchange) {
			m.Exchange = exchange.data
		}
	}
	c.convertHeader()
	c.convertAnnotations()
	c.convertProperties()
	c.convertApplicationProperties()
	m.Body = c.convertBody()
	c.finishHeaders()
	m.Properties, m.Lost = c.out.Append(nil), c.lost
	return m
}

type converter struct {
	sections

	out     content.Properties
	headers []field
	lost    Loss
	// keepAsText is for a search, which must find values that AMQP 0-9-1 has no type for.
	keepAsText bool
}

func (c *converter) convertHeader() {
	var header [headerFields]value
	c.header.fields(header[:])

	switch durable, mode := header[durableField], c.annotations.get(deliveryModeAnnotation); {
	case durable.isTrue():
		c.out.SetOctet(content.DeliveryMode, persistent)
	case durable.present():
		c.out.SetOctet(content.DeliveryMode, transient)
	case mode.code == ubyte:
		c.out.SetOctet(content.DeliveryMode, mode.data[0])
	}

	priority := header[priorityField]
	if !priority.present() {
		priority = c.annotations.get(priorityAnnotation)
	}
	if priority.code == ubyte {
		c.out.SetOctet(content.Priority, priority.data[0])
	}

	if ttl := header[ttlField]; ttl.isUint() {
		c.out.SetText(content.Expiration, strconv.AppendUint(nil, ttl.unsigned(), 10))
	} else {
		c.setText(content.Expiration, c.annotations.get(expirationAnnotation))
	}
	c.setText(content.Type, c.annotations.get(typeAnnotation))
}

func (c *converter) convertProperties() {
	var p [propertyFields]value
	c.properties.fields(p[:])

	c.setID(content.MessageID, "x-message-id", p[messageIDField])
	c.setID(content.CorrelationID, "x-correlation-id", p[correlationIDField])
	c.setText(content.ContentType, p[contentTypeField])
	c.setText(content.ContentEncoding, p[contentEncodingField])
	c.setText(content.AppID, p[groupIDField])
	c.setText(content.ReplyTo, queueOfAddress(p[replyToField]))
	if user := p[userIDField]; isUserID(user) {
		c.out.SetText(content.UserID, user.data)
	} else {
		c.drop(user)
	}
	if created := p[creationTimeField]; created.code == timestamp {
		c.out.SetTimestamp(c.seconds(created))
	}
	for _, i := range [...]int{toField, subjectField, expiryTimeField, groupSequenceField, replyToGroupIDField} {
		c.drop(p[i])
	}
}

// convertBody joins data sections. Any other body stays encoded, with its footer.
func (c *converter) convertBody() []byte {
	var body []byte
	for rest := c.body; len(rest) > 0; {
		kind, section, next, _ := cutSection(rest)
		switch {
		case kind == footerSection:
			c.lost |= LostAnnotations
		case kind != dataSection:
			c.out.SetText(content.Type, []byte(encodedBodyType))
			return c.body
		case body == nil:
			// The slice has no spare capacity, so appending never writes into the entry.
			body = section.data
		default:
			body = append(body, section.data...)
		}
		rest = next
	}
	return body
}

// setID puts an id in its property if it can be short text, and else in a header.
func (c *converter) setID(property content.Property, header string, id value) {
	switch {
	case fits(id):
		c.out.SetText(property, id.data)
	case id.code == uuid:
		c.out.SetText(property, []byte("urn:uuid:"+uuidText(id.data)))
	case id.isUlong():
		c.out.SetText(property, strconv.AppendUint(nil, id.unsigned(), 10))
	case id.isBinary():
		c.headers = append(c.headers, field{header, content.Value{Kind: content.Bytes, Data: id.data}})
	case id.isText():
		c.addHeader(header, id)
	default:
		c.drop(id)
		return
	}
	if !fits(id) {
		c.lost |= LostTypes
	}
}

func (c *converter) setText(property content.Property, text value) {
	if fits(text) {
		c.out.SetText(property, text.data)
	} else {
		c.drop(text)
	}
}

func (c *converter) drop(property value) {
	if property.present() {
		c.lost |= LostProperties
	}
}

func (c *converter) seconds(time value) uint64 {
	if time.signed()%1000 != 0 {
		c.lost |= LostTypes
	}
	return uint64(time.signed() / 1000)
}

func fits(text value) bool { return text.isText() && len(text.data) <= content.MaxText }

func isUserID(v value) bool {
	return v.isBinary() && len(v.data) <= content.MaxText && utf8.Valid(v.data) && bytes.IndexByte(v.data, 0) < 0
}

// queueOfAddress turns "/queues/a%20b" into "a b", and leaves other addresses alone.
func queueOfAddress(address value) value {
	if escaped, ok := bytes.CutPrefix(address.data, []byte("/queues/")); ok {
		if name, err := url.PathUnescape(string(escaped)); err == nil {
			address.data = []byte(name)
		}
	}
	return address
}
