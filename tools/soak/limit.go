package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	defaultLimit = 20
	noLimit      = -1
)

// A limitChange is what an operator does to the policy that sets a queue's delivery limit.
type limitChange string

const (
	keepLimit    limitChange = "kept"
	setLimit     limitChange = "set"
	lowerLimit   limitChange = "lowered"
	liftLimit    limitChange = "lifted"
	removePolicy limitChange = "removed"
)

// A deliveryLimit is a quorum queue's, with the checker's own count of what backups used of it.
// The broker shows a message's count only to a reader, which would add to it.
type deliveryLimit struct {
	value     int
	hasPolicy bool
	// mostReturns is the most that any message can have had.
	mostReturns int
	// limitedReads were finished under a limit.
	limitedReads int
}

// change draws a change and applies it. A limit that is set grows with the queue's age, so that
// it can allow some more reads. Changes are likelier while the queue may be refused.
func (l *deliveryLimit) change(ctx context.Context, random *rand.Rand, q *queue, age int) (limitChange, error) {
	changes := []limitChange{setLimit, setLimit, lowerLimit, liftLimit, removePolicy}
	if l.value == noLimit {
		changes = []limitChange{setLimit, lowerLimit, lowerLimit, lowerLimit, removePolicy}
	}
	change, margin := pick(random, changes...), 4+random.IntN(12)
	chance := 0.25
	if len(l.refusals()) > 0 {
		chance = 0.6
	}
	// Only returns under no limit can bring messages to their last delivery.
	if age == 0 {
		change, chance = liftLimit, 0.5
	}
	if random.Float64() > chance || change == removePolicy && !l.hasPolicy {
		return keepLimit, nil
	}
	path := testbed.Path("policies", q.vhost, "limit")
	switch l.hasPolicy = change != removePolicy; {
	case change == removePolicy:
		l.value = defaultLimit
		return change, q.broker.Call(ctx, http.MethodDelete, path, nil, nil)
	case change == liftLimit:
		l.value = noLimit
	case change == setLimit:
		l.value = age + margin
	case l.value == noLimit:
		l.value = margin / 2
	default:
		l.value /= 2
	}
	policy := map[string]any{"pattern": ".*", "apply-to": "queues", "definition": map[string]int{"delivery-limit": l.value}}
	return change, q.broker.Call(ctx, http.MethodPut, path, policy, nil)
}

// refusals returns the reason codes with which a backup may leave the queue unread.
func (l *deliveryLimit) refusals() []string {
	switch {
	case l.value == noLimit:
		return nil
	case l.value < 2:
		return []string{"delivery_limit_too_low"}
	case l.mostReturns >= l.value/2:
		return []string{"delivery_limit_half_used"}
	default:
		return nil
	}
}

// record counts a backup's reads of q, and fails one that went past half of the limit.
func (l *deliveryLimit) record(b *backup, q *queue) error {
	e := b.manifest.entry(q.name)
	if (e.Status == "unread" || e.UnchangedSince != "") && b.fault.harmless() {
		return nil
	}
	l.mostReturns++
	if b.fault.abrupt() {
		l.mostReturns++ // It may have read again.
	}
	// From 4.3 a finished read costs nothing.
	if e.Status == complete && e.UnchangedSince == "" && l.value != noLimit && !q.broker.ClusterAtLeast(4, 3) {
		if l.limitedReads++; l.limitedReads > l.value/2 {
			return fmt.Errorf("backups have used %d of the queue's %d deliveries, which is more than half", l.limitedReads, l.value)
		}
	}
	// Messages that were published back start again.
	if e.Republished > 0 {
		l.limitedReads = 0
	}
	if e.Republished == q.depth && !b.fault.abrupt() {
		l.mostReturns = 0
	}
	return nil
}

func (l *deliveryLimit) String() string {
	return fmt.Sprintf("limit %d, at most %d used", l.value, l.mostReturns)
}
