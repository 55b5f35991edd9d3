package amqp10

import (
	"hash/maphash"
	"math"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

const (
	ccAnnotation           = "x-cc"
	receivedTimeAnnotation = "x-opt-rabbitmq-received-time"
	// firstAcquirerField follows the header's fields that a publisher sets.
	firstAcquirerField = headerFields
)

// Queued is a view of a message as a queue delivers it. The broker makes the header and
// the message annotations anew for each delivery, and never alters the sections after them.
type Queued struct {
	header, annotations value
	// bare is the properties, the application properties, the body and the footer.
	bare []byte
}

// ParseQueued does not allocate. Whatever is not a header or annotations counts as the bare message.
func ParseQueued(sections []byte) Queued {
	q := Queued{bare: sections}
	for {
		kind, section, rest, ok := cutSection(q.bare)
		switch {
		case !ok || kind > messageAnnotationsSection:
			return q
		case kind == headerSection:
			q.header = section
		case kind == messageAnnotationsSection:
			q.annotations = section
		}
		q.bare = rest
	}
}

// Size is what the message counts towards a queue's max-length-bytes.
func (q Queued) Size() int { return len(q.bare) }

// BodySize is [Queued.Size] for an AMQP 1.0 message from a queue, and else the size of Body.
func BodySize(m *message.Message) int64 {
	if m.Kind == message.FromAMQP10 {
		return int64(ParseQueued(m.Body).Size())
	}
	return int64(len(m.Body))
}

// Route returns the exchange and the routing key with which the message was published.
func (q Queued) Route() (exchange, routingKey []byte) {
	return q.annotations.get(exchangeAnnotation).data, q.annotations.get(routingKeyAnnotation).data
}

// RoutingHeaders returns the message's further routing keys as AMQP 0-9-1 has them, or nil.
func (q Queued) RoutingHeaders() content.Table {
	keys := q.annotations.get(ccAnnotation)
	if !keys.isList() {
		return nil
	}
	return content.Table(nil).With("CC", new(converter).array(keys, 1))
}

func (q Queued) headerField(i int) value {
	var fields [firstAcquirerField + 1]value
	q.header.fields(fields[:i+1])
	return fields[i]
}

// Priority returns the message's priority, and whether it has one.
func (q Queued) Priority() (uint8, bool) {
	priority := q.headerField(priorityField)
	return uint8(priority.unsigned()), priority.code == ubyte
}

// TTL returns the message's time to live in milliseconds, and whether it has one.
func (q Queued) TTL() (int64, bool) {
	ttl := q.headerField(ttlField)
	return int64(ttl.unsigned()), ttl.isUint()
}

// FirstAcquirer reports whether the message was never delivered or dead-lettered before.
func (q Queued) FirstAcquirer() bool { return q.headerField(firstAcquirerField).isTrue() }

// Counter returns one of a quorum queue's counts of returns, and whether the message has it.
func (q Queued) Counter(name string) (int64, bool) {
	if count := q.annotations.get(name); count.code == smallLong || count.code == fullLong {
		return count.signed(), true
	}
	return 0, false
}

// HasCounters reports whether a quorum queue's counts are among the annotations.
func (q Queued) HasCounters() bool {
	return q.annotations.get(content.DeliveryCountHeader).present() || q.annotations.get(content.AcquiredCountHeader).present()
}

// UserID returns the user-id property, and whether it is set.
func (q Queued) UserID() ([]byte, bool) {
	var properties [userIDField + 1]value
	if kind, section, _, _ := cutSection(q.bare); kind == propertiesSection {
		section.fields(properties[:])
	}
	return properties[userIDField].data, properties[userIDField].present()
}

// isAddedOnDelivery reports whether the broker sets an annotation for each delivery.
func isAddedOnDelivery(key value) bool {
	switch string(key.data) {
	case exchangeAnnotation, routingKeyAnnotation, content.DeliveryCountHeader, content.AcquiredCountHeader:
		return key.isText()
	default:
		return false
	}
}

// AppendPublished adds the message to dst as its publisher sent it: without what the
// broker added for the delivery. With dropUserID, it also lacks the user-id property.
func (q Queued) AppendPublished(dst []byte, dropUserID bool) []byte {
	var room [16]Encoded
	if q.header.isList() {
		dst = AppendComposite(dst, headerSection, q.header.appendElements(room[:0], headerFields)...)
	}
	all, kept := q.annotations.appendElements(room[:0], math.MaxInt), room[:0]
	for i := 0; q.annotations.isMap() && i+1 < len(all); i += 2 {
		if !isAddedOnDelivery(all[i].value()) {
			kept = append(kept, all[i], all[i+1])
		}
	}
	if len(kept) > 0 {
		dst = appendCompound(append(dst, described, smallUlong, messageAnnotationsSection), map32, kept)
	}
	if _, signed := q.UserID(); !signed || !dropUserID {
		return append(dst, q.bare...)
	}
	_, section, rest, _ := cutSection(q.bare)
	properties := section.appendElements(room[:0], math.MaxInt)
	properties[userIDField] = nil
	return append(AppendComposite(dst, propertiesSection, properties...), rest...)
}

// Digest hashes all that a publisher decides. It is the same before and after a pass through a queue.
func (q Queued) Digest(seed maphash.Seed) uint64 {
	var annotations uint64
	for key, item := range q.annotations.pairs() {
		// A broker may be set up to overwrite the time of arrival.
		if !isAddedOnDelivery(key) && string(key.data) != receivedTimeAnnotation {
			annotations += maphash.Comparable(seed, [...]uint64{maphash.Bytes(seed, key.data), uint64(item.code), maphash.Bytes(seed, item.data)})
		}
	}
	type published struct {
		durable, hasPriority, hasTTL bool
		priority                     uint8
		ttl                          int64
		annotations, bare            uint64
	}
	p := published{durable: q.headerField(durableField).isTrue(), annotations: annotations, bare: maphash.Bytes(seed, q.bare)}
	p.priority, p.hasPriority = q.Priority()
	p.ttl, p.hasTTL = q.TTL()
	return maphash.Comparable(seed, p)
}

// WasConverted reports whether a message that AMQP 0-9-1 delivered shows that it was published over
// AMQP 1.0. Only a body that is not plain data does: the broker converts any other without a trace.
func WasConverted(properties *content.Properties) bool {
	kind, _ := properties.Text(content.Type)
	return string(kind) == encodedBodyType
}
