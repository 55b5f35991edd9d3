package safety

import (
	"cmp"
	"time"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

// These are cautious figures for a busy broker; a read is usually several times faster.
const (
	minHold        = time.Second
	readsPerSecond = 5_000
	bytesPerSecond = 20 << 20
	// A TTL is safe when a hold takes no more than this part of it.
	ttlMargin = 10
	// The size taken for a message when a limit in bytes is at stake and metrics give none.
	cautiousSize = 64 << 10
)

const starvationRemedy = "Back up the queue when its consumers have caught up or are detached"

func (f Facts) expectedHold() time.Duration {
	depth := float64(f.State.Ready)
	seconds := depth/readsPerSecond + depth*float64(f.MeanSize)/bytesPerSecond
	return minHold + time.Duration(seconds*float64(time.Second)).Round(time.Second)
}

// Starves reports whether a hold keeps messages from consumers, and must
// therefore be short. With no consumers, a queue discards the same messages either way.
func (f Facts) Starves() bool { return f.State.Consumers > 0 && !f.Forced }

// starvationRefusal finds a queue that would discard messages because its
// consumers cannot have them during the hold.
func (f Facts) starvationRefusal() *Refusal {
	if !f.Starves() {
		return nil
	}
	var expiry *Refusal
	if f.Queue.TTL != nil {
		if longest, refusal := f.LongestHold(*f.Queue.TTL); longest == 0 {
			expiry = refusal
		}
	}
	return cmp.Or(expiry,
		f.lengthRefusal("max-length", f.Queue.MaxLength, 1),
		f.lengthRefusal("max-length-bytes", f.Queue.MaxLengthBytes, cmp.Or(f.MeanSize, cautiousSize)))
}

func (f Facts) lengthRefusal(key string, limit *int64, size int64) *Refusal {
	arrivals := int64(f.PublishRate * f.expectedHold().Seconds())
	if limit == nil || (f.State.Ready+arrivals)*size <= *limit/2 {
		return nil
	}
	return risk(reason.MaxLength, starvationRemedy,
		"with %d messages ready the queue is close to its %s of %d, and would drop its oldest messages while its consumers wait for the read", f.State.Ready, key, *limit)
}

// LongestHold is how long messages with this TTL may be hidden from their consumers,
// with the refusal for a read that takes longer. It is 0 if this read is expected to take longer.
func (f Facts) LongestHold(ttlMillis int64) (time.Duration, *Refusal) {
	const century = 100 * 365 * 24 * time.Hour
	ttl := time.Duration(min(ttlMillis, century.Milliseconds())) * time.Millisecond
	longest := ttl / ttlMargin
	refusal := risk(reason.MessageTTL, starvationRemedy,
		"the queue's messages expire after %v, and could expire unconsumed if a read hid them from consumers for more than %v", ttl, longest)
	if f.expectedHold() > longest {
		return 0, refusal
	}
	return longest, refusal
}
