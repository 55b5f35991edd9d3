package journal

import (
	"hash/crc32"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// maxHeads allows for the acknowledgements of a few commits that a failing node has lost.
const maxHeads = 4

// tail recognises the messages that a companion delivers again although the journal has them.
//
// Content alone cannot do that, because a later message may be identical to a stored one. So a
// commit acknowledges all but the last message. The companion's first message is then always one of
// a few stored ones, the heads, and content only has to tell those apart. Where it cannot, the
// latest head is assumed, which may store a message twice but never drops one.
type tail struct {
	Last  position   `json:"last"`
	Heads []position `json:"heads,omitempty"`
}

// position is a message's number among all that its queue has journaled, and its digest.
type position struct {
	Number int64  `json:"number"`
	Digest uint16 `json:"digest"`
}

func (t *tail) add(digest uint16) {
	t.Last = position{Number: t.Last.Number + 1, Digest: digest}
	if len(t.Heads) == 0 {
		t.Heads = []position{t.Last}
	}
}

// holdLast returns the number up to which a commit may acknowledge, and makes the next message a head.
func (t *tail) holdLast() int64 {
	if len(t.Heads) == 0 {
		return t.Last.Number
	}
	if !slices.Contains(t.Heads, t.Last) {
		t.Heads = append(t.Heads[max(0, len(t.Heads)-maxHeads+1):], t.Last)
	}
	return t.Last.Number - 1
}

// repeats returns how many stored messages come again, if the first redelivered message has this digest.
func (t *tail) repeats(digest uint16) int64 {
	for _, head := range slices.Backward(t.Heads) {
		if head.Digest == digest {
			return t.Last.Number - head.Number + 1
		}
	}
	return 0
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// digestOf is the same for every delivery of a message, although the broker adds counters and may sort the
// headers. It has only 16 bits because the manifest is not encrypted: each value fits countless messages.
func digestOf(m *message.Message, p *content.Properties) uint16 {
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
	return uint16(sum>>16 ^ sum ^ uint32(seconds))
}
