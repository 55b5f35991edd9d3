package companion

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// A request that the broker refused is repeated after a pause that doubles. The queue
	// has a gap meanwhile, but each refusal is a line in the broker's log.
	shortestRetry, longestRetry = time.Second, 30 * time.Second
	// settleTime is ample for a companion's total to catch up.
	settleTime = 3 * management.QuorumTick
)

// vhostKeeper keeps the companions of one vhost.
type vhostKeeper struct {
	config Config
	reader reader
	writer writer

	rejected   map[string]reason.Reason
	rejectedAt time.Time
	retryAfter time.Duration
	// unboundAt is when each retired companion was first seen without bindings.
	unboundAt map[string]time.Time
	// listed is that of the last decision that was carried out.
	listed []string
}

// plan reads the vhost, and decides with the knowledge of what the user may do. It changes nothing.
func (k *vhostKeeper) plan(ctx context.Context, cluster clusterFacts) (decision, error) {
	f, err := k.reader.read(ctx, k.config, cluster)
	if err != nil {
		return decision{}, err
	}
	f.rejected = k.rejected
	d, known := decide(k.config, f), len(k.rejected)
	err = k.each(ctx, d.changes, func(ch *change) bool { return ch.renewsNote }, k.writer.checkPermissions)
	if len(k.rejected) > known {
		d = decide(k.config, f)
	}
	return d, err
}

func (k *vhostKeeper) sync(ctx context.Context, cluster clusterFacts) ([]State, error) {
	if time.Since(k.rejectedAt) > 2*longestRetry {
		k.retryAfter = 0
	}
	if time.Since(k.rejectedAt) > k.retryAfter {
		clear(k.rejected)
	}
	d, err := k.withdrawAndPrepare(ctx, cluster)
	if err != nil {
		return nil, err
	}
	created := map[string]bool{}
	for _, ch := range d.changes {
		if ch.create {
			created[ch.Queue.Name] = true
		}
	}
	if len(created) > 0 {
		if err := k.each(ctx, d.changes, func(ch *change) bool { return ch.create }, k.writer.create); err != nil {
			return nil, err
		}
		// A companion is bound only once the broker has shown where its replicas are.
		if d, err = k.withdrawAndPrepare(ctx, cluster); err != nil {
			return nil, err
		}
	}
	// A queue that was declared just now waits for the next call.
	d.changes = slices.DeleteFunc(d.changes, func(ch change) bool { return ch.create })
	if err := k.each(ctx, d.changes, func(ch *change) bool { return ch.renewsNote }, k.writer.bind); err != nil {
		return nil, err
	}

	var states []State
	unboundAt := map[string]time.Time{}
	for _, ch := range d.changes {
		if ch.Retired {
			unboundAt[ch.Companion] = cmp.Or(k.unboundAt[ch.Companion], time.Now())
			if k.deleteIfEmpty(ctx, ch.Companion, unboundAt[ch.Companion]) {
				continue
			}
		}
		ch.Created = created[ch.Queue.Name] && ch.Companion != ""
		states = append(states, ch.State)
	}
	k.unboundAt, k.listed = unboundAt, d.listed
	return states, nil
}

// withdrawAndPrepare does what protects the application, which comes before all that serves the journal.
func (k *vhostKeeper) withdrawAndPrepare(ctx context.Context, cluster clusterFacts) (decision, error) {
	d, err := k.plan(ctx, cluster)
	if err != nil {
		return d, err
	}
	var errs []error
	for i, ch := range d.changes {
		if len(ch.unbind) > 0 {
			errs = append(errs, k.writer.unbind(ctx, &d.changes[i]))
		}
	}
	return d, errors.Join(append(errs, k.writer.prepareVhost(ctx, d))...)
}

// each makes a request for the changes that need it. A queue for which the broker refuses it is refused.
func (k *vhostKeeper) each(ctx context.Context, changes []change, needs func(*change) bool, request func(context.Context, *change) error) error {
	var mu sync.Mutex
	rejected := map[string]reason.Reason{}
	var group errgroup.Group
	group.SetLimit(concurrentRequests)
	for i := range changes {
		if ch := &changes[i]; needs(ch) {
			group.Go(func() error {
				err := request(ctx, ch)
				refusal, refused := k.writer.refusalFor(err)
				if !refused {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				ch.Refusal, rejected[ch.Queue.Name] = refusal, refusal
				return nil
			})
		}
	}
	err := group.Wait()
	if len(rejected) > 0 {
		maps.Copy(k.rejected, rejected)
		k.rejectedAt, k.retryAfter = time.Now(), min(max(2*k.retryAfter, shortestRetry), longestRetry)
	}
	return err
}

// deleteIfEmpty leaves a companion for the next call on any doubt.
func (k *vhostKeeper) deleteIfEmpty(ctx context.Context, companion string, unboundAt time.Time) (deleted bool) {
	if time.Since(unboundAt) < cmp.Or(k.config.SettleTime, settleTime) {
		return false
	}
	c, err := k.writer.count(ctx, companion)
	return err == nil && c.Ready == 0 && c.total == 0 && k.writer.delete(ctx, companion) == nil
}
