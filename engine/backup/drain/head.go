package drain

import (
	"bytes"
	"hash/maphash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// head is what AMQP 1.0 showed of a queue's first window, before the window was returned and taken over AMQP 0-9-1.
// Each protocol drops parts of the other's messages without a trace, so only both views give every message whole.
type head struct {
	seed     maphash.Seed
	messages []seen
	// isAll means that the drain wants no message beyond these.
	isAll bool
	// lastNative counts the messages up to the last that is known to need AMQP 1.0.
	lastNative int
}

type seen struct {
	origin codec.Origin
	// body is a hash of the body that AMQP 0-9-1 will deliver.
	body uint64
	// original is nil for a message that AMQP 0-9-1 delivers whole.
	original *message.Message
}

func newHead(deliveries []*amqp10.Delivery, isAll bool) *head {
	h := &head{seed: maphash.MakeSeed(), isAll: isAll}
	for i, d := range deliveries {
		m := seen{origin: codec.OriginOf(d.Body), body: maphash.Bytes(h.seed, codec.ToAMQP091(d.Body).Body)}
		if m.origin != codec.Either {
			m.original = &d.Message
		}
		if h.messages = append(h.messages, m); m.origin >= codec.Native {
			h.lastNative = i + 1
		}
	}
	return h
}

// needsLink reports whether the whole drain is better done over AMQP 1.0. hasRivals means that
// other consumers could take messages between the two views.
func (h *head) needsLink(hasRivals bool) bool {
	isMixed := slices.ContainsFunc(h.messages, func(m seen) bool { return m.origin < codec.Native })
	return h.lastNative > 0 && (!isMixed || !h.isAll || hasRivals ||
		slices.ContainsFunc(h.messages, func(m seen) bool { return m.origin == codec.Inconvertible }))
}

// original returns the AMQP 1.0 form of an AMQP 0-9-1 delivery, or nil if the delivery itself is to be stored.
// needsLink means that the drain must go on over AMQP 1.0, from this delivery.
func (h *head) original(tag uint64, delivered *message.Message) (_ *message.Message, needsLink bool) {
	if h == nil || tag > uint64(len(h.messages)) {
		return nil, false
	}
	switch m := h.messages[tag-1]; {
	case m.body != maphash.Bytes(h.seed, delivered.Body): // A message has expired or overtaken since.
		return nil, tag <= uint64(h.lastNative)
	case m.original == nil:
		return nil, false
	case !isConversion(m.original, delivered):
		return nil, m.origin >= codec.Native
	default:
		return m.original, !h.isAll
	}
}

// isConversion compares what tells messages with equal bodies apart, and what the broker would drop from
// an AMQP 0-9-1 message. It leaves out the headers named x-..., which the broker writes as it delivers.
func isConversion(original, delivered *message.Message) bool {
	describe := func(m *message.Message) (description content.Table) {
		properties, _ := content.Parse(m.Properties)
		description = properties.Headers().AppendWithout(nil, func(name []byte) bool { return bytes.HasPrefix(name, []byte("x-")) })
		for _, property := range []content.Property{content.MessageID, content.CorrelationID} {
			id, _ := properties.Text(property)
			description = description.With("", content.Value{Kind: content.String, Data: id})
		}
		return description
	}
	converted := codec.ToAMQP091(original.Body)
	return bytes.Equal(describe(&converted.Message), describe(delivered))
}
