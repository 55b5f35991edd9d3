package journal

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// balance finds the messages that reached a queue by a route which no publish counter counts, such as a short-lived
// AMQP 1.0 link. What a queue holds and has had acknowledged cannot grow by more than what arrives in it.
type balance struct {
	// Surplus is by how much the queue's account exceeded its known arrivals at a time of rest. At is that time, or 0.
	Surplus int64 `json:"surplus,omitempty"`
	At      int64 `json:"at,omitempty"`
}

// observe takes two samples from different collections, between which nothing was journaled. It returns the gap that they show, or nil.
func (b *balance) observe(old, s sample, journaled int64) (gap *manifest.Gap) {
	if old.accounted == nil || s.accounted == nil || *old.accounted != *s.accounted || old.Queue != s.Queue || old.Companion != s.Companion {
		return nil
	}
	surplus := *s.accounted - journaled - s.lead()
	// The gap has no count, because a queue that has lost its leader can report too few messages for a while.
	if b.At != 0 && surplus > b.Surplus {
		gap = &manifest.Gap{Range: manifest.Range{First: b.At - counterLag, Last: s.At}, Code: reason.Bypassed}
	}
	*b = balance{Surplus: surplus, At: s.At}
	return gap
}
