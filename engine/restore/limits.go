package restore

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// checkLimits refuses messages that the target would confirm and then discard.
func (r *restore) checkLimits(transfers []*transfer) {
	var expiring, leased []QueueName
	for _, t := range transfers {
		if t.targetType() == config.Stream {
			r.checkRetention(t)
			continue
		}
		r.checkLength(t)
		if ttl, set := t.rules.Bound("message-ttl"); set && ttl == 0 && t.state.Consumers == 0 {
			r.refuseLimit(t, "a message-ttl of 0 and no consumer, so it would discard every message")
		} else if t.expires() {
			expiring = append(expiring, t.Target)
		}
		if _, set := t.rules.Bound("expires"); set {
			leased = append(leased, t.Target)
		}
	}
	r.warnOf(expiring, "TTLs start again when the messages are restored")
	r.warnOf(leased, "these queues expire, with their messages, unless a consumer comes in time")
}

func (r *restore) checkLength(t *transfer) {
	// A quorum queue starts to refuse messages only once one has taken it past its limit.
	var overshoot, overshootBytes int64
	if overflow, _ := t.rules.Setting("overflow"); overflow == "reject-publish" && t.targetType() == config.Quorum {
		overshoot, overshootBytes = 1, t.largestMessage()
	}
	if most, set := t.rules.Bound("max-length"); set && t.state.Ready+t.remaining()-overshoot > most {
		r.refuseLimit(t, fmt.Sprintf("a max-length of %d, but would have to hold %d messages", most, t.state.Ready+t.remaining()))
	}
	most, set := t.rules.Bound("max-length-bytes")
	if !set {
		return
	}
	if size := t.bytes(); size-overshootBytes > most {
		r.refuseLimit(t, fmt.Sprintf("a max-length-bytes of %d, but would have to hold %d bytes", most, size))
	} else if t.progress.Existing > 0 {
		r.skip(fmt.Sprintf("whether max-length-bytes of queue %s leaves room beside the messages already there", t.Target))
	}
}

// checkRetention allows for a stream's being trimmed by whole segment files, so
// that it often holds more than its limit.
func (r *restore) checkRetention(t *transfer) {
	most, set := t.rules.Bound("max-length-bytes")
	segment := t.rules.StreamFileBytes()
	switch size := t.bytes(); {
	case !set || size <= max(most, segment):
	case size-segment > most:
		r.refuseLimit(t, fmt.Sprintf("a max-length-bytes of %d, but would have to hold %d bytes", most, size))
	default:
		r.warn("stream %s gets %d bytes, and its max-length-bytes is %d: retention may remove the oldest at once", t.Target, size, most)
	}
}

func (r *restore) refuseLimit(t *transfer, excess string) {
	r.refuse("", fmt.Sprintf("queue %s has %s", t.Target, excess),
		"raise the limit in its arguments or policy, restore fewer messages, or restore into a queue without it")
}
