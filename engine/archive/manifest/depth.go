package manifest

import (
	"cmp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Depth is what a backup has of one queue.
type Depth struct {
	Type     config.QueueType `json:"queue_type"`
	Status   QueueStatus      `json:"status"`
	Messages int64            `json:"messages"`
	// UnseenMessages is nil if the number is unknown.
	UnseenMessages *int64 `json:"unseen_messages"`
}

// Depth returns the queue's counts.
func (q *Queue) Depth() *Depth {
	return &Depth{Type: q.QueueType, Status: q.Status, Messages: q.MessageCount, UnseenMessages: q.Unseen()}
}

// DepthChange is a queue of which two backups have different counts.
type DepthChange struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// Before and After are nil where the backup has no such queue.
	Before *Depth `json:"before"`
	After  *Depth `json:"after"`
}

// Growth is how many more messages the second backup has than the first.
func (c DepthChange) Growth() int64 {
	return cmp.Or(c.After, &Depth{}).Messages - cmp.Or(c.Before, &Depth{}).Messages
}

// DiffDepths lists the queues whose counts differ, the largest change first. A queue
// that fell short is always listed, since equal counts say nothing about its depth.
// An exclusive queue is not, since each connection has new ones.
func DiffDepths(before, after *Manifest) []DepthChange {
	type name struct{ vhost, queue string }
	pairs := map[name][2]*Depth{}
	for side, m := range []*Manifest{before, after} {
		for i := range m.Queues {
			if q := &m.Queues[i]; q.Status != Skipped {
				pair := pairs[name{q.Vhost, q.Name}]
				pair[side] = q.Depth()
				pairs[name{q.Vhost, q.Name}] = pair
			}
		}
	}
	changes := []DepthChange{}
	for name, pair := range pairs {
		if !sameDepth(pair[0], pair[1]) {
			changes = append(changes, DepthChange{Vhost: name.vhost, Name: name.queue, Before: pair[0], After: pair[1]})
		}
	}
	size := func(c DepthChange) int64 { return max(c.Growth(), -c.Growth()) }
	slices.SortFunc(changes, func(a, b DepthChange) int {
		return cmp.Or(cmp.Compare(size(b), size(a)), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	return changes
}

func sameDepth(a, b *Depth) bool {
	isWhole := func(d *Depth) bool { return d != nil && d.Status == Captured && d.UnseenMessages != nil }
	return isWhole(a) && isWhole(b) && a.Messages == b.Messages && *a.UnseenMessages == *b.UnseenMessages
}
