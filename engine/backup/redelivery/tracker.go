// Package redelivery recognises messages that were stored, and come again because they
// were not acknowledged. It reads no segment, so it needs no private key, and it does no I/O.
//
// Equal bytes do not make two messages the same message. Where neither the order of the
// redeliveries nor the queue's depth shows that a batch is back, its messages are stored twice.
package redelivery

import (
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// Queue is what a tracker must know of its queue before the first delivery.
type Queue struct {
	Quorum bool
	// Depth is how many messages the queue has, or 0 if that is unknown or it has consumers.
	Depth int64
}

// Tracker follows the deliveries of one channel, which it numbers from 1, as the
// channel does. It is safe for concurrent use.
type Tracker struct {
	queue Queue

	mu       sync.Mutex
	digester *digester
	matchers []*matcher
	// copies counts each digest among all that was in flight earlier.
	copies   multiset
	doubtful int64
	// deliveries are those after the first forgotten.
	deliveries []delivery
	forgotten  uint64
	// sawNew means that the queue has delivered all that had been returned to it.
	sawNew bool
}

type delivery struct {
	digest     digest
	recognised bool
}

// NewTracker continues from what the last manifest had in flight, which needs the same key.
// Whoever has the key and a manifest can confirm a guess of a message, so the key of an
// encrypted backup must be random, and kept out of its storage. Otherwise it may be nil.
//
// A consumer that is cut off can reorder a quorum queue, so a manifest must have
// [Tracker.InFlight] of the new tracker before the first delivery.
func NewTracker(key []byte, queue Queue, earlier []manifest.InFlight) *Tracker {
	var lists [][]byte
	for _, batch := range earlier {
		lists = append(lists, batch.Stored, batch.Next)
	}
	t := &Tracker{queue: queue, digester: newDigester(key), copies: newMultiset(lists...)}
	for _, batch := range earlier {
		if counted := queue.Depth > 0 && batch.Depth > 0 && !batch.Returned; counted {
			if queue.Depth == batch.Depth-batch.Count() {
				continue
			}
			// As many may have been published since, which does harm only if they all equal messages of the batch.
			batch.Returned = queue.Depth == batch.Depth && slices.ContainsFunc(parseDigests(batch.Stored), t.isUnique)
		}
		batch.Depth = 0
		t.matchers = append(t.matchers, newMatcher(batch))
	}
	return t
}

func (t *Tracker) isUnique(d digest) bool { return t.copies[d] == 1 }

// Add takes the next delivery, and reports whether it is stored already.
func (t *Tracker) Add(m *message.Message, redelivered bool) (stored bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	properties, _ := content.Parse(m.Properties) // A broker delivers only properties that it could parse.
	d := delivery{digest: t.digester.sum(m, properties)}
	// In a classic queue, a priority lets a new message overtake the returned ones.
	if priority, _ := properties.Octet(content.Priority); redelivered {
		d.recognised = t.match(d.digest)
	} else if t.queue.Quorum || priority == 0 {
		t.matchers, t.sawNew = nil, true
	}
	t.deliveries = append(t.deliveries, d)
	return d.recognised
}

func (t *Tracker) match(d digest) bool {
	best := unknown
	for _, m := range t.matchers {
		if best >= doubtful {
			m.next.take(d)
		} else {
			best = max(best, m.match(d, t.isUnique(d)))
		}
	}
	if best == doubtful {
		t.doubtful++
	}
	t.matchers = slices.DeleteFunc(t.matchers, func(m *matcher) bool {
		// A batch that is back in its place would have come before a message that is in no batch.
		// Only a quorum queue can have put it elsewhere.
		mayBeElsewhere := m.earlier.Behind || m.earlier.Returned && t.queue.Quorum
		return m.pending == 0 || best == unknown && !mayBeElsewhere
	})
	return best == recognised
}

// InFlight returns what a manifest must record, if it has the deliveries up to the given one, and all
// that are not forgotten will then be acknowledged at once. It tells most if some later deliveries
// have been added. last is [manifest.InFlight.Last]. The batch itself is the last element, unless it is empty.
func (t *Tracker) InFlight(through uint64, last bool) (all []manifest.InFlight) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.matchers {
		rest := m.rest()
		rest.Behind = t.queue.Quorum
		all = append(all, rest)
	}
	batch := manifest.InFlight{Depth: max(0, t.queue.Depth-int64(t.forgotten))}
	ahead := manifest.InFlight{Returned: true}
	for i, d := range t.deliveries {
		if t.forgotten+uint64(i) < through {
			batch.Stored = d.digest.appendTo(batch.Stored)
			continue
		}
		if batch.Next = d.digest.appendTo(batch.Next); d.recognised {
			ahead.Stored = d.digest.appendTo(ahead.Stored)
		}
	}
	batch.Last = last && batch.Next == nil
	batch.Behind = t.queue.Quorum && !t.sawNew && !batch.Last
	return slices.DeleteFunc(append(all, ahead, batch), func(f manifest.InFlight) bool { return f.Stored == nil })
}

// Forget drops the deliveries up to the given one. It must follow their acknowledgement, before the next InFlight.
func (t *Tracker) Forget(through uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if through > t.forgotten {
		t.deliveries = slices.Delete(t.deliveries, 0, int(through-t.forgotten))
		t.forgotten = through
	}
}

// Expected returns how many deliveries are still needed for the messages that were stored
// earlier: all of a batch that is back, and one to learn whether another batch is.
func (t *Tracker) Expected() (pending int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.matchers {
		if m.earlier.Returned {
			pending += m.pending
		} else if m.orderCanProve() {
			pending++
		}
	}
	return pending
}

// Doubtful returns how many deliveries were not recognised, although they equal a stored message that may not have been acknowledged.
func (t *Tracker) Doubtful() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.doubtful
}
