package redelivery

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// digest stands for what a redelivery leaves unchanged. It is compared only with those
// of a few windows of messages, so 64 bits are enough.
type digest uint64

// digester reuses its buffers from one message to the next.
type digester struct {
	// sections is an AMQP 1.0 message without what a redelivery changes.
	sections []byte
	mac      hash.Hash
	headers  content.Table
	fields   []field
	head     []byte
}

type field struct {
	name  []byte
	value content.Value
}

func newDigester(key []byte) *digester { return &digester{mac: hmac.New(sha256.New, key)} }

// sum leaves out the counters that a redelivery adds, and the order of the headers, which adding them changes.
func (d *digester) sum(m *message.Message, properties content.Properties) digest {
	d.headers, d.fields = properties.RemoveCounters(d.headers), d.fields[:0]
	for name, value := range properties.Headers().All() {
		d.fields = append(d.fields, field{name, value})
	}
	slices.SortStableFunc(d.fields, func(a, b field) int { return bytes.Compare(a.name, b.name) })
	properties.Remove(content.Headers)

	d.head = append(d.head[:0], byte(len(m.Exchange)), byte(len(m.RoutingKey)))
	d.head = properties.Append(append(append(d.head, m.Exchange...), m.RoutingKey...))
	d.head = binary.BigEndian.AppendUint32(d.head, uint32(len(d.fields)))
	for _, f := range d.fields {
		d.head = f.value.Append(append(append(d.head, byte(len(f.name))), f.name...))
	}
	d.mac.Reset()
	d.mac.Write(d.head)
	if m.Kind == message.FromAMQP10 {
		d.sections = amqp10.ParseQueued(m.Body).AppendPublished(d.sections[:0], false)
		d.mac.Write(d.sections)
	} else {
		d.mac.Write(m.Body)
	}
	d.head = d.mac.Sum(d.head[:0])
	return digest(binary.BigEndian.Uint64(d.head))
}

func (d digest) appendTo(list []byte) []byte { return binary.BigEndian.AppendUint64(list, uint64(d)) }

func parseDigests(list []byte) []digest {
	digests := make([]digest, len(list)/manifest.DigestSize)
	for i := range digests {
		digests[i] = digest(binary.BigEndian.Uint64(list[i*manifest.DigestSize:]))
	}
	return digests
}
