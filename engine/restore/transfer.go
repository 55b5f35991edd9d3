package restore

import (
	"fmt"
	"math"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// presence is what a plan knows of a target queue before it changes anything.
type presence int

const (
	// hidden is in a vhost that the restoring user cannot open yet.
	hidden presence = iota
	absent
	present
	// unusable has been refused, so no further check has anything to add.
	unusable
)

// transfer is one queue's way through a restore. One goroutine has it at a time.
type transfer struct {
	Transfer

	queue *archive.Queue
	// parts are the segments that hold its messages, in order.
	parts []part

	presence presence
	// obstacle is why the queue is unusable, if the broker said.
	obstacle error
	state    broker.QueueState
	// expired is how many of its messages' own TTLs can have passed. It is counted only for a shortfall.
	expired int64
	// rules govern the target queue. Without management access they are those
	// that the backup recorded.
	rules definitions.Rules

	// started has an entry in the checkpoint that counts.
	started  bool
	progress queueProgress
	// startsOver has progress that no longer counts, as its queue was deleted.
	startsOver bool
	// settled was checked when the job first finished; consumers may have it now.
	settled bool
	// mayHaveLeftover may have a private exchange from a run that was killed.
	mayHaveLeftover bool

	// sources has the old offsets of a stream that this run sends from its start.
	sources *sourceOffsets

	report QueueReport
}

// part is a segment, with how much of it is in the time window.
type part struct {
	archive.Segment

	straddles                bool
	messages, bytes, largest int64
}

func newTransfer(queue *archive.Queue, mapping definitions.Mapping, window archive.Window) *transfer {
	t := &transfer{queue: queue, Transfer: Transfer{
		Source: QueueName{Vhost: queue.Vhost, Name: queue.Name},
		Target: QueueName{Vhost: mapping.Vhost(queue.Vhost), Name: mapping.Queue(queue.Vhost, queue.Name)},
		Type:   queue.QueueType, UnseenMessages: queue.Unseen(),
	}}
	for _, segment := range queue.Segments {
		if place := window.Classify(segment); place != archive.Outside {
			t.parts = append(t.parts, part{
				Segment: segment, straddles: place == archive.Straddles,
				messages: segment.RecordCount, bytes: segment.BodyBytes, largest: segment.LargestMessage,
			})
		}
	}
	return t
}

// key names the transfer in the checkpoint.
func (t *transfer) key() string { return fmt.Sprintf("queue %q %q", t.Source.Vhost, t.Source.Name) }

func (t *transfer) targetType() config.QueueType { return t.rules.Queue.Type }

// remaining is how many messages are still to be confirmed.
func (t *transfer) remaining() int64 { return t.Messages - t.progress.Confirmed }

func (t *transfer) note(format string, args ...any) {
	t.report.Notes = append(t.report.Notes, fmt.Sprintf(format, args...))
}

// missing is how many fewer messages the queue was seen to hold than it should.
func (t *transfer) missing() int64 { return t.progress.Existing + t.progress.Confirmed - t.state.Ready }

func (t *transfer) describeShortfall() string {
	return fmt.Sprintf("queue %s holds %s where %d should be, and no consumer or TTL explains it",
		t.Target, count(t.state.Ready, "message"), t.state.Ready+t.missing())
}

// expires reports whether any of the messages has a TTL on the target.
func (t *transfer) expires() bool {
	_, set := t.rules.Bound("message-ttl")
	return set || slices.ContainsFunc(t.parts, func(p part) bool { return p.ExpiringCount > 0 })
}

// hasOutlived reports whether a lifetime can have passed since the queue's
// restore began. Half allows for an earlier run's clock.
func (t *transfer) hasOutlived(millis int64) bool {
	return time.Since(t.progress.StartedAt).Milliseconds() >= millis/2
}

// mayHaveExpired is the most messages that TTLs can have removed by now.
func (t *transfer) mayHaveExpired() int64 {
	switch ttl, set := t.rules.Bound("message-ttl"); {
	case !set:
		return t.expired
	case t.hasOutlived(ttl):
		return math.MaxInt64
	}
	return t.expired + t.progress.Existing
}

// mayVanish reports whether the broker may delete the queue by itself.
func (t *transfer) mayVanish() bool {
	_, expires := t.rules.Bound("expires")
	return expires || t.rules.Queue.AutoDelete
}

func (t *transfer) cameByDefaultExchange() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return slices.Contains(p.Exchanges, "") })
}

func (t *transfer) bytes() (total int64) {
	for i := range t.parts {
		total += t.parts[i].bytes
	}
	return total
}

func (t *transfer) largestMessage() (size int64) {
	for i := range t.parts {
		size = max(size, t.parts[i].largest)
	}
	return size
}

// distinct merges a list of names over the transfer's parts.
func (t *transfer) distinct(of func(*part) []string) []string {
	var names []string
	for i := range t.parts {
		names = append(names, of(&t.parts[i])...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// filter returns the transfers that keep accepts, in order.
func filter(transfers []*transfer, keep func(*transfer) bool) []*transfer {
	return slices.DeleteFunc(slices.Clone(transfers), func(t *transfer) bool { return !keep(t) })
}
