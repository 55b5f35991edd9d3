package redelivery

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

// finding is what a matcher makes of one delivery.
type finding int

const (
	unknown finding = iota
	// following is one of the messages that came after the stored ones.
	following
	// doubtful equals a stored message, but could be another message with the same bytes.
	doubtful
	recognised
)

// matcher compares redeliveries with one batch that was in flight when its consumer was cut off.
//
// If the batch's acknowledgement arrived, the redeliveries begin with the messages that
// followed it. If not, they begin with the batch. So a message proves that the batch is back
// if it equals one in the batch and no other, and comes before the following ones are all back.
// From then on it does not matter which of two equal messages is skipped.
type matcher struct {
	// earlier.Returned is set as soon as that is proven.
	earlier manifest.InFlight
	// unseen and next count the stored and the following messages that are yet to come.
	unseen, next multiset
	pending      int64
}

type multiset map[digest]int

func newMultiset(lists ...[]byte) multiset {
	set := multiset{}
	for _, list := range lists {
		for _, d := range parseDigests(list) {
			set[d]++
		}
	}
	return set
}

// take removes one copy of d, and reports whether there was one.
func (s multiset) take(d digest) bool {
	copies := s[d]
	if copies > 1 {
		s[d]--
	} else {
		delete(s, d)
	}
	return copies > 0
}

func newMatcher(earlier manifest.InFlight) *matcher {
	return &matcher{earlier: earlier, pending: earlier.Count(), unseen: newMultiset(earlier.Stored), next: newMultiset(earlier.Next)}
}

// orderCanProve reports whether a stored message could still come before the following ones are all back.
func (m *matcher) orderCanProve() bool {
	return !m.earlier.Behind && (m.earlier.Last || len(m.next) > 0)
}

// match takes a delivery. unique means that no other message in flight had its digest.
func (m *matcher) match(d digest, unique bool) finding {
	isStored := m.unseen.take(d)
	if isStored {
		m.pending--
		if m.earlier.Returned = m.earlier.Returned || unique && m.orderCanProve(); m.earlier.Returned {
			return recognised
		}
	}
	switch follows := m.next.take(d); {
	case isStored:
		return doubtful
	case follows:
		return following
	default:
		return unknown
	}
}

// rest returns what is yet to be seen, for the manifest.
func (m *matcher) rest() manifest.InFlight {
	rest := m.earlier
	rest.Stored, rest.Next = m.unseen.list(), m.next.list()
	return rest
}

func (s multiset) list() (list []byte) {
	for d, copies := range s {
		for range copies {
			list = d.appendTo(list)
		}
	}
	return list
}
