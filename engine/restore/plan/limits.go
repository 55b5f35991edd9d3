package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// checkLimits refuses messages that the target would confirm and then discard.
func (b *builder) checkLimits(queues []*Queue) {
	var expiring, leased []QueueName
	for _, q := range queues {
		if q.TargetType() == config.Stream {
			b.checkRetention(q)
			continue
		}
		b.checkLength(q)
		if ttl, set := q.Rules.Bound("message-ttl"); set && ttl == 0 && q.Before.Consumers == 0 {
			b.refuseLimit(q, "a message-ttl of 0 and no consumer, so it would discard every message")
		} else if set || q.HasExpirations() {
			expiring = append(expiring, q.Target)
		}
		if _, set := q.Rules.Bound("expires"); set {
			leased = append(leased, q.Target)
		}
	}
	b.warnOf(expiring, "TTLs start again when the messages are restored")
	b.warnOf(leased, "these queues expire, with their messages, unless a consumer comes in time")
}

func (b *builder) checkLength(q *Queue) {
	// A quorum queue starts to refuse messages only once one has taken it past its limit.
	var overshoot, overshootBytes int64
	if overflow, _ := q.Rules.Setting("overflow"); overflow == "reject-publish" && q.TargetType() == config.Quorum {
		overshoot, overshootBytes = 1, q.LargestMessage()
	}
	if most, set := q.Rules.Bound("max-length"); set && q.Before.Ready+q.Remaining()-overshoot > most {
		b.refuseLimit(q, fmt.Sprintf("a max-length of %d, but would have to hold %d messages", most, q.Before.Ready+q.Remaining()))
	}
	most, set := q.Rules.Bound("max-length-bytes")
	if !set {
		return
	}
	if size := q.Bytes(); size-overshootBytes > most {
		b.refuseLimit(q, fmt.Sprintf("a max-length-bytes of %d, but would have to hold %d bytes", most, size))
	} else if q.Start.Existing > 0 {
		b.skip(fmt.Sprintf("whether max-length-bytes of queue %s leaves room beside the messages already there", q.Target))
	}
}

// checkRetention allows for a stream's being trimmed by whole segment files, so
// that it often holds more than its limit.
func (b *builder) checkRetention(q *Queue) {
	most, set := q.Rules.Bound("max-length-bytes")
	segment := q.Rules.StreamFileBytes()
	switch size := q.Bytes(); {
	case !set || size <= max(most, segment):
	case size-segment > most:
		b.refuseLimit(q, fmt.Sprintf("a max-length-bytes of %d, but would have to hold %d bytes", most, size))
	default:
		b.warn("stream %s gets %d bytes, and its max-length-bytes is %d: retention may remove the oldest at once", q.Target, size, most)
	}
}

func (b *builder) refuseLimit(q *Queue, excess string) {
	b.refuse("", fmt.Sprintf("queue %s has %s", q.Target, excess),
		"raise the limit in its arguments or policy, restore fewer messages, or restore into a queue without it")
}
