package journal

import "slices"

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
