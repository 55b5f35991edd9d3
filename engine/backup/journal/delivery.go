package journal

import (
	"hash/crc32"
	"strconv"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// delivery is a companion's message, whichever protocol brought it.
type delivery struct {
	record      message.Message
	redelivered bool
	// digest is the same for every delivery of a message over one protocol. It has
	// only 16 bits because the manifest is not encrypted: each value fits countless messages.
	digest uint16
	// size is what the message may count towards the companion's limit. Properties count from
	// 4.3, and are included on every release, because a broker can be upgraded under a running job.
	size    int64
	ttl     int64
	expires bool
	// isDeadLetter is also true of one that an application has published again.
	isDeadLetter bool
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// decoder reads one consumer's deliveries, in buffers that it reuses.
type decoder struct {
	current delivery
	headers content.Table
	scratch []byte
}

func (dec *decoder) from091(d *amqp091.Delivery) *delivery {
	properties, err := content.Parse(d.Properties)
	dec.current = delivery{record: d.Message, redelivered: d.Redelivered, digest: fold(checksumOf(&d.Message, &properties)), size: int64(len(d.Properties) + len(d.Body))}
	if text, expires := properties.Text(content.Expiration); expires {
		dec.current.ttl, _ = strconv.ParseInt(string(text), 10, 64) // The broker takes nothing but a number.
		dec.current.expires = true
	}
	_, dec.current.isDeadLetter = properties.Headers().Get("x-death")
	// On a first delivery, a counter in the headers comes from the publisher.
	if d.Redelivered && err == nil {
		dec.headers = properties.RemoveCounters(dec.headers)
		dec.scratch = properties.Append(dec.scratch[:0])
		dec.current.record.Properties = dec.scratch
	}
	return &dec.current
}

// from10 leaves the companion's counters among the annotations, from which a restore removes them.
func (dec *decoder) from10(d *amqp10.Delivery) *delivery {
	const dropUserID = false
	dec.scratch = d.AppendPublished(dec.scratch[:0], dropUserID)
	dec.current = delivery{record: d.Message, redelivered: !d.FirstAcquirer(), digest: fold(crc32.Checksum(dec.scratch, castagnoli)), size: int64(len(d.Body) + broker.AnnotationsSize)}
	dec.current.ttl, dec.current.expires = d.TTL()
	dec.current.isDeadLetter = d.IsDeadLetter()
	return &dec.current
}

// checksumOf allows for a broker that adds counters to the headers, and may sort them.
func checksumOf(m *message.Message, p *content.Properties) uint32 {
	sum := crc32.Update(crc32.Checksum(m.RoutingKey, castagnoli), castagnoli, m.Body)
	for _, property := range [...]content.Property{content.MessageID, content.CorrelationID} {
		text, _ := p.Text(property)
		sum = crc32.Update(sum, castagnoli, text)
	}
	for name, value := range p.Headers().All() {
		if string(name) != content.DeliveryCountHeader && string(name) != content.AcquiredCountHeader {
			sum += crc32.Update(crc32.Checksum(name, castagnoli), castagnoli, value.Data)
		}
	}
	seconds, _ := p.Timestamp()
	return sum ^ uint32(seconds)
}

func fold(sum uint32) uint16 { return uint16(sum>>16 ^ sum) }
