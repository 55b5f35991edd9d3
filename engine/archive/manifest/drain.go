package manifest

import (
	"fmt"
	"slices"
)

// Drain is how far the drain of a queue has come. Only a running manifest has it.
type Drain struct {
	// Depth and Consumers are what the queue had at the start.
	Depth     int64 `json:"depth"`
	Consumers int   `json:"consumers,omitempty"`
	// Bytes is the size of those messages by the broker's count, or 0 if the drain cannot be checked against it.
	Bytes int64 `json:"bytes,omitempty"`
	// Protocol is the one in use. It is empty until the first messages have shown which is needed.
	Protocol Protocol `json:"protocol,omitempty"`
	// Returns is the highest delivery count that a message can have if the drain is cut off now.
	Returns int64 `json:"returns,omitempty"`
	// Attempts counts the times that the drain has taken messages since it last stored any.
	Attempts int64      `json:"attempts,omitempty"`
	InFlight []InFlight `json:"in_flight,omitempty"`
}

// Unsettled returns how many of the stored messages may also be in the queue.
func (d *Drain) Unsettled() (count int64) {
	for _, batch := range d.InFlight {
		count += batch.Count()
	}
	return count
}

// IsOnlyCopy reports whether the backup has, or is about to get, messages that were removed from their queues.
func (m *Manifest) IsOnlyCopy() bool {
	return slices.ContainsFunc(m.Queues, func(q Queue) bool { return q.Drained && (q.MessageCount > 0 || m.Status == Running) })
}

// DrainedMessages returns how many messages were moved into the backup, which is their only copy.
func (m *Manifest) DrainedMessages() (count int64) {
	for i := range m.Queues {
		if m.Queues[i].Drained {
			count += m.Queues[i].MessageCount
		}
	}
	return count
}

// DrainRemarks has a line for each drained queue.
func (m *Manifest) DrainRemarks() (lines []string) {
	for _, q := range m.Queues {
		if !q.Drained {
			continue
		}
		remark := fmt.Sprintf("%d removed from the queue", q.MessageCount)
		if q.Drain != nil {
			remark += fmt.Sprintf(" so far, of the %d that it had", q.Drain.Depth)
		}
		if q.MaybeTwice > 0 {
			remark += fmt.Sprintf("; up to %d of them are stored twice, because they equal messages that were in flight when the drain was cut off", q.MaybeTwice)
		}
		lines = append(lines, AboutQueue(q.Vhost, q.Name, remark))
	}
	return lines
}
