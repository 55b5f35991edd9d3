package claim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// The node that answers the management API may be a moment behind.
const listingTimeout, listingInterval = 2 * time.Second, 250 * time.Millisecond

// otherClaims reads the claims of other restores.
type otherClaims struct {
	// management is nil without management access.
	management *management.Client
	pool       *amqp091.Pool
	// onDownNode are the claims left on nodes that are down, which are slow to ask.
	onDownNode map[slot]bool
}

// find compares the other claims in a vhost with the wanted queues, and reports whether there are any.
func (r otherClaims) find(ctx context.Context, vhost, own string, wanted []*plan.Queue) (found plan.Claim, others bool, _ error) {
	queues, isListed, err := r.list(ctx, vhost, own)
	if err != nil {
		return found, false, err
	}
	if !isListed {
		found, err = r.probe(ctx, vhost, own)
		return found, found.Busy, err
	}
	found.Queues = make(map[string]bool, len(queues))
	for _, queue := range queues {
		found.Queues[queue.Name] = true
		if !queue.Exclusive || queue.Name == own || !strings.HasPrefix(queue.Name, slotPrefix) {
			continue
		}
		var list string
		hasList := json.Unmarshal(queue.Arguments[listArgument], &list) == nil
		taken := listed(list, wanted)
		if hasList && len(taken) == 0 {
			others = true
			continue
		}
		switch live, err := r.isLive(ctx, slot{vhost, queue.Name}); {
		case errors.Is(err, broker.ErrUnavailable):
			found.Unchecked = err
		case err != nil && !errors.Is(err, broker.ErrDenied):
			return found, false, err
		case live || err != nil: // The listing stands if the user may not ask.
			others, found.Busy, found.Taken = true, found.Busy || !hasList, append(found.Taken, taken...)
		}
	}
	slices.Sort(found.Taken)
	found.Taken = slices.Compact(found.Taken)
	return found, others, nil
}

// list returns a listing that has this restore's claim, and so every earlier claim.
func (r otherClaims) list(ctx context.Context, vhost, own string) (queues []management.Queue, isListed bool, err error) {
	if r.management == nil {
		return nil, false, nil
	}
	isListed, err = wait.Until(ctx, listingTimeout, listingInterval, func() (_ bool, err error) {
		queues, err = r.management.Queues(ctx, vhost)
		return err == nil && (own == noSlot || slices.ContainsFunc(queues, func(q management.Queue) bool { return q.Name == own })), err
	})
	if management.IsDenied(err) || management.IsNotFound(err) {
		err = nil
	}
	return queues, isListed, err
}

// probe tries every slot over AMQP, which shows a claim but not its queues.
func (r otherClaims) probe(ctx context.Context, vhost, own string) (found plan.Claim, err error) {
	for number := 0; number < maxSlots && !found.Busy; number++ {
		if slotName(number) == own {
			continue
		}
		switch found.Busy, err = r.isLive(ctx, slot{vhost, slotName(number)}); {
		case errors.Is(err, broker.ErrDenied):
			return plan.Claim{Unchecked: err}, nil
		case errors.Is(err, broker.ErrUnavailable):
			found.Unchecked = err
		case err != nil:
			return found, err
		}
	}
	return found, nil
}

// isLive reports whether a connection holds the slot.
func (r otherClaims) isLive(ctx context.Context, s slot) (bool, error) {
	var err error
	if !r.onDownNode[s] {
		dialErr := r.pool.Use(ctx, s.vhost, func(conn *amqp091.Conn) error {
			err = conn.CheckUnowned(ctx, s.name)
			return nil
		})
		if dialErr != nil {
			return false, fmt.Errorf("%v", dialErr) //nolint:errorlint // A dial's error must not be taken for an answer about the slot.
		}
		r.onDownNode[s] = errors.Is(err, broker.ErrUnavailable)
	}
	switch {
	case r.onDownNode[s]:
		return false, fmt.Errorf("queue %q is on a node that is %w", s.name, broker.ErrUnavailable)
	case errors.Is(err, broker.ErrExclusive):
		return true, nil
	}
	return false, err
}
