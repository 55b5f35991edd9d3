package manifest

import (
	"encoding/json"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Journal has the messages that arrived in some queues during one cycle of a continuous backup.
type Journal struct {
	// Queues only grows, because a record names its queue by its place here, counted from 1.
	Queues []JournaledQueue `json:"queues"`
	// Segments are shared by all the queues, and keep the order of each queue's records.
	Segments []Segment `json:"segments"`
}

// JournaledQueue is one queue in the journal. A queue that was declared during the cycle has no other entry.
type JournaledQueue struct {
	Name       string                     `json:"name"`
	Vhost      string                     `json:"vhost"`
	QueueType  config.QueueType           `json:"queue_type"`
	Durable    bool                       `json:"durable"`
	AutoDelete bool                       `json:"auto_delete"`
	Arguments  map[string]json.RawMessage `json:"arguments,omitempty"`

	// MessageCount is how many of the queue's messages the segments hold.
	MessageCount int64 `json:"message_count"`
	// Covered is the span in which each message that arrived is in a gap, or in the journal of this
	// cycle or an earlier one. It begins where the previous cycle's ended.
	Covered Range `json:"covered"`
	// CountedUntil is how far the broker's counters, which lag, have been searched for messages that
	// bypassed the journal. A gap after it may be recorded later, even in the next cycle.
	CountedUntil int64 `json:"counted_until"`
	// Gaps are sorted by their start.
	Gaps []Gap `json:"gaps,omitempty"`
	// Deleted means that Covered ends because the queue was deleted, unless Remains is set too.
	Deleted bool `json:"deleted,omitempty"`
	// Remains means that the queue was still there when the job no longer named it.
	Remains bool `json:"remains,omitempty"`
	// Resume is what the job needs to continue after a stop. No reader needs it.
	Resume json.RawMessage `json:"resume,omitempty"`
}

// Gap is a span of time in which the journal may lack messages that arrived.
type Gap struct {
	Range

	Code reason.Code `json:"code"`
	// Messages is how many are known to be missing. 0 means that nothing tells.
	Messages int64 `json:"messages,omitempty"`
	// Detail is the cause and remedy of a gap that a reader has found. It is never stored.
	Detail string `json:"-"`
}

// QueueSet has one bit for each queue of a journal. The lowest bit of the first byte is queue 1.
type QueueSet []byte

// With returns the set with a queue's number added. It may change s.
func (s QueueSet) With(number uint32) QueueSet {
	at := int((number - 1) / 8)
	if at >= len(s) {
		s = append(s, make([]byte, at+1-len(s))...)
	}
	s[at] |= 1 << ((number - 1) % 8)
	return s
}

// Has reports whether a queue's number is in the set.
func (s QueueSet) Has(number uint32) bool {
	at := int((number - 1) / 8)
	return at < len(s) && s[at]&(1<<((number-1)%8)) != 0
}

// MessageCount is 0 for a nil journal.
func (j *Journal) MessageCount() (count int64) {
	if j == nil {
		return 0
	}
	for i := range j.Queues {
		count += j.Queues[i].MessageCount
	}
	return count
}

// check adds the journal's keys to seen.
func (j *Journal) check(seen map[string]bool) error {
	names := map[[2]string]bool{}
	for _, q := range j.Queues {
		name := [2]string{q.Vhost, q.Name}
		if names[name] {
			return fmt.Errorf("queue %.255q of vhost %.255q is listed twice", q.Name, q.Vhost)
		}
		names[name] = true
	}
	for _, segment := range j.Segments {
		if segment.ArrivedAt == nil {
			return errors.New("a segment has no arrived_at")
		}
	}
	return checkSegments(j.Segments, journalKey, seen)
}
