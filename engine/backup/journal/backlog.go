package journal

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// largestAllowed is the largest message that any release accepts by default.
const largestAllowed = 128 << 20

// backlog works out what a companion may have dropped since it was last read to its end. The broker
// does not say. But a companion that overflowed was nearly full then, and all that it kept is read later.
type backlog struct {
	// Behind means that messages may have waited in the companion. Otherwise each was delivered at once.
	Behind bool `json:"behind,omitempty"`
	// Read is all that was read, and Settled the part that came before the companion was last empty.
	Read    amount `json:"read,omitzero"`
	Settled amount `json:"settled,omitzero"`
	// Peak is the most messages that can have waited at once.
	Peak int64 `json:"peak,omitempty"`
	// Largest and ShortestTTL are of all the queue's messages so far. The TTL is in milliseconds.
	Largest     int64  `json:"largest,omitempty"`
	ShortestTTL *int64 `json:"shortest_ttl,omitempty"`
}

// amount measures messages as a queue's limits do, by their number and their size.
type amount struct {
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
}

func (b *backlog) add(size int64) {
	b.Read = amount{Messages: b.Read.Messages + 1, Bytes: b.Read.Bytes + size}
	b.Largest = max(b.Largest, size)
}

// mayHaveDropped reports whether the companion may have been too full for a message of this size. The limit's Messages may be 0, for none.
func (b *backlog) mayHaveDropped(size int64, limit amount) bool {
	messages := min(b.Read.Messages-b.Settled.Messages, b.Peak)
	bytes := min(b.Read.Bytes-b.Settled.Bytes, messages*b.Largest)
	return b.Behind && messages > 0 && (bytes+size >= limit.Bytes || limit.Messages > 0 && messages >= limit.Messages)
}

func (b *backlog) addTTL(millis int64) {
	if b.ShortestTTL == nil || millis < *b.ShortestTTL {
		b.ShortestTTL = new(millis)
	}
}

// settle returns the gaps in a span at whose end the companion was empty. readAtEnd is what Read was then.
// nearlyFull means that it can have dropped a message only if that was larger than any that has been seen.
func (b *backlog) settle(span manifest.Range, readAtEnd, limit amount) (gaps []manifest.Gap, nearlyFull bool) {
	if b.mayHaveDropped(b.Largest, limit) {
		gaps = append(gaps, manifest.Gap{Range: span, Code: reason.Overflow})
	} else {
		nearlyFull = b.mayHaveDropped(min(limit.Bytes/4, largestAllowed), limit)
	}
	if ttl := b.ShortestTTL; b.Behind && ttl != nil && span.First+*ttl <= span.Last {
		gaps = append(gaps, manifest.Gap{Range: manifest.Range{First: span.First, Last: span.Last - *ttl}, Code: reason.Expired})
	}
	b.Behind, b.Settled, b.Peak = false, readAtEnd, 0
	return gaps, nearlyFull
}
