package claim

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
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
	// onDownNode has the slots of the claims left on nodes that are down, which are slow to ask.
	onDownNode *sync.Map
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
	_, down := r.onDownNode.Load(s)
	if !down {
		dialErr := r.pool.Use(ctx, s.vhost, func(conn *amqp091.Conn) error {
			err = conn.CheckUnowned(ctx, s.name)
			return nil
		})
		if dialErr != nil {
			return false, fmt.Errorf("%v", dialErr) //nolint:errorlint // A dial's error must not be taken for an answer about the slot.
		}
		down = errors.Is(err, broker.ErrUnavailable)
	}
	switch {
	case down:
		r.onDownNode.Store(s, true)
		return false, fmt.Errorf("the claim queue %q is %w, because its node is down. Check that no other restore is running", s.name, broker.ErrUnavailable)
	case errors.Is(err, broker.ErrExclusive):
		return true, nil
	}
	return false, err
}

const (
	slotPrefix = broker.OwnPrefix + "claim."
	// maxSlots is how many restores can work in one vhost at once. The names are
	// few and fixed so that a login with no management access can try them all.
	maxSlots = 16

	// listArgument holds the digests of the claimed queues' names, end to end.
	listArgument = "rabbitmq-backup-queues"
	// digestLength characters carry 48 bits: two lists of 10,000 queues share a
	// digest by chance once in three million times, and then one restore is refused.
	digestLength = 8
	// declareOverhead is ample for the rest of a declaration, which must fit one frame.
	declareOverhead = 512
)

var errNoFreeSlot = errors.New("every claim queue is in use")

// slot is one of a vhost's claim queues.
type slot struct{ vhost, name string }

// noSlot is the slot of a restore that has declared no claim.
const noSlot = ""

func slotName(number int) string { return slotPrefix + strconv.Itoa(number+1) }

func digest(queue string) string {
	sum := sha256.Sum256([]byte(queue))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:digestLength]
}

// declare takes the first free slot, and returns its name. A list that does not
// fit is left out, and other restores then wait until this one has ended.
func declare(ctx context.Context, conn *amqp091.Conn, queues []*plan.Queue) (string, error) {
	arguments := map[string]any{}
	if len(queues)*digestLength+declareOverhead <= conn.MaxFrameSize() {
		var list strings.Builder
		for _, queue := range queues {
			list.WriteString(digest(queue.Target.Name))
		}
		arguments[listArgument] = list.String()
	}
	for number := range maxSlots {
		switch err := conn.Own(ctx, slotName(number), arguments); {
		case err == nil:
			return slotName(number), nil
		case !errors.Is(err, broker.ErrExclusive) && !errors.Is(err, broker.ErrUnavailable):
			return noSlot, err
		}
	}
	return noSlot, errNoFreeSlot
}

// listed names those of the queues that a claim's list has.
func listed(list string, queues []*plan.Queue) (found []string) {
	digests := make(map[string]bool, len(list)/digestLength)
	for ; len(list) >= digestLength; list = list[digestLength:] {
		digests[list[:digestLength]] = true
	}
	for _, queue := range queues {
		if digests[digest(queue.Target.Name)] {
			found = append(found, queue.Target.Name)
		}
	}
	return found
}
