package readback

import (
	"hash/maphash"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const errBothProtocols = RefusedError("the messages are of both AMQP 0-9-1 and AMQP 1.0, and a read over either converts the others")

// digester hashes a message's routing key, body and properties, except what a broker
// changes on the way: its counters, BCC, and the order of headers.
type digester struct {
	seed     maphash.Seed
	isAMQP10 bool
	// inStream leaves out all properties but the message id, since a stream converts them.
	inStream    bool
	sawPriority bool
	headers     content.Table
	scratch     []byte
}

func (d *digester) digest(m *message.Message) (uint64, error) {
	digest, err := d.digestContent(m)
	return maphash.Comparable(d.seed, [...]uint64{digest, maphash.Bytes(d.seed, m.RoutingKey)}), err
}

func (d *digester) digestContent(m *message.Message) (uint64, error) {
	if d.inStream {
		return d.digestInStream(m)
	}
	if d.isAMQP10 != (m.Kind == message.FromAMQP10) {
		return 0, errBothProtocols
	}
	if d.isAMQP10 {
		sections := amqp10.ParseQueued(m.Body)
		_, prioritized := sections.Priority()
		d.sawPriority = d.sawPriority || prioritized
		return sections.Digest(d.seed), nil
	}
	properties, err := content.Parse(m.Properties)
	if err != nil {
		return 0, err
	}
	d.sawPriority = d.sawPriority || properties.Has(content.Priority)
	d.headers = properties.RemoveCounters(d.headers)
	var headers uint64
	for name, value := range properties.Headers().All() {
		if string(name) != "BCC" {
			d.scratch = value.Append(append(append(d.scratch[:0], byte(len(name))), name...))
			headers += maphash.Bytes(d.seed, d.scratch)
		}
	}
	properties.Remove(content.Headers)
	d.scratch = properties.Append(d.scratch[:0])
	return maphash.Comparable(d.seed, [...]uint64{headers, maphash.Bytes(d.seed, d.scratch), maphash.Bytes(d.seed, m.Body)}), nil
}

func (d *digester) digestInStream(m *message.Message) (uint64, error) {
	if m.Kind == message.FromAMQP10 {
		m = new(amqp10.ToAMQP091(m.Body).Message)
	}
	properties, err := content.Parse(m.Properties)
	id, _ := properties.Text(content.MessageID)
	return maphash.Comparable(d.seed, [...]uint64{maphash.Bytes(d.seed, id), maphash.Bytes(d.seed, m.Body)}), err
}
