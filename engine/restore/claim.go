package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/claim"
)

// claimQueues claims the queues that get messages. A dry run only looks.
func (r *restore) claimQueues(ctx context.Context, access journalAccess) (err error) {
	wanted := map[string][]string{}
	for _, t := range filter(r.transfers, func(t *transfer) bool { return t.Messages > 0 }) {
		wanted[t.Target.Vhost] = append(wanted[t.Target.Vhost], t.Target.Name)
	}
	t := r.target
	t.claims = claim.NewSet(t.endpoint, t.pool, wanted, max(1, t.connections/2), r.observer.Log())
	if t.dryRun = access == readOnly; t.dryRun {
		t.rivals, err = t.claims.Look(ctx)
	} else {
		t.rivals, err = t.claims.Take(ctx)
	}
	return err
}

// checkClaims refuses the queues that another job is at work on.
func (r *restore) checkClaims(transfers []*transfer) {
	var taken, held []QueueName
	for _, t := range transfers {
		found := r.target.rivals[t.Target.Vhost]
		_, isTaken := slices.BinarySearch(found.Taken, t.Target.Name)
		switch {
		case t.settled || t.Messages == 0:
		case isTaken:
			taken, t.presence = append(taken, t.Target), unusable
		case found.BackupReading && t.presence == present && t.targetType() != config.Stream:
			held, t.presence = append(held, t.Target), unusable
		}
	}
	if len(taken) > 0 {
		r.refuse("", "a restore is already running into "+enumerate(taken),
			"wait for it to end or, if its machine has died, wait a minute for the broker to notice")
	}
	if len(held) > 0 {
		r.refuse("", "a backup is reading the vhost, and may be hiding messages in "+enumerate(held), "run the restore again when that backup has ended")
	}
	for _, vhost := range slices.Sorted(maps.Keys(r.target.rivals)) {
		found := r.target.rivals[vhost]
		if found.Unchecked != nil {
			r.skip(fmt.Sprintf("whether another restore is running into vhost %q: %v", vhost, found.Unchecked))
		}
		if found.Busy && r.target.dryRun {
			r.warn("other restores are running into vhost %q, and this one would wait for its turn", vhost)
		} else if found.Busy {
			r.refuse("", fmt.Sprintf("other restores are already running into vhost %q, and this one did not get its turn", vhost), "run it again when they have ended")
		}
	}
}

// claimLate claims the queues of vhosts that have no claim, and checks those
// that exist by now, as another restore may have filled them since the plan.
func (r *restore) claimLate(ctx context.Context) (err error) {
	if r.target.rivals, err = r.target.claims.Take(ctx); err != nil {
		return err
	}
	late := filter(r.transfers, func(t *transfer) bool {
		found, isLate := r.target.rivals[t.Target.Vhost]
		return t.presence == hidden || isLate && (found.Queues == nil || found.Queues[t.Target.Name])
	})
	for _, t := range late {
		r.target.vhosts[t.Target.Vhost].open = true
	}
	if err := r.inspect(ctx, late); err != nil {
		return err
	}
	for _, t := range filter(late, func(t *transfer) bool { return t.presence == unusable }) {
		r.refuseUnusable(t)
	}
	r.checkClaims(r.transfers)
	if err := r.checkDepths(ctx, filter(late, func(t *transfer) bool { return !t.settled })); err != nil {
		return err
	}
	if len(r.plan.Problems) > 0 {
		return fmt.Errorf("definitions are restored, but no message is:%s", bullets(r.plan.Problems))
	}
	return r.target.claims.AdmitBackups(ctx)
}
