package backup

import (
	"context"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// lastReconciliationTimeout is for a continuous job that has been told to stop.
const lastReconciliationTimeout = 8 * time.Second

// reconcile compares what was captured with what the broker says by a second
// route, and captures what that shows to be missing. No other step can call a
// backup complete.
func (r *run) reconcile(ctx context.Context) (*manifest.Manifest, error) {
	inScope := func(queue) bool { return true }
	if !r.job.Backup.StopAtCurrentDepth {
		inScope = isStream // Its queues were reconciled when they were captured.
	}
	if r.stopped {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastReconciliationTimeout)
		defer cancel()
	}
	err := r.reconcileQueues(ctx, inScope)
	if err == nil {
		var lacks []reason.Reason
		lacks, err = r.reconcileDefinitions(ctx)
		r.lacks = append(r.lacks, lacks...)
		err = r.lackOf(ctx, err)
	}
	if r.stopped && ctx.Err() != nil && err != nil {
		r.lacks, err = append(r.lacks, unreconciled(err)), nil
	}
	m := r.manifest()
	m.Status = manifest.Complete // Committing it lowers that for every shortfall.
	return m, err
}

// lackOf makes a broker that cannot be asked cost the backup its status, and not
// its manifest: what has been captured may be the last copy.
func (r *run) lackOf(ctx context.Context, err error) error {
	if ctx.Err() != nil && err != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		r.lacks = append(r.lacks, unreconciled(err))
	}
	return nil
}

func unreconciled(cause error) reason.Reason {
	return reason.Unreconciled.Because("what was captured could not be compared with the broker: %v; take another backup", cause)
}

func (r *run) reconcileQueues(ctx context.Context, inScope func(queue) bool) error {
	listedAt := time.Now()
	listed, err := r.listAgain(ctx, listedAt)
	if err != nil {
		return r.lackOf(ctx, err)
	}
	listed = slices.DeleteFunc(listed, func(q queue) bool { return q.Exclusive || !inScope(q) || !r.selects(q) })
	if err := r.captureMissing(ctx, listed); err != nil {
		return err
	}
	return r.reconcileTotals(ctx, listedAt)
}

// listAgain asks the queues themselves, where the discovery asked the metadata store.
func (r *run) listAgain(ctx context.Context, now time.Time) (queues []queue, err error) {
	list := func(ctx context.Context, vhost string) ([]queue, error) {
		return r.catalogue.listFromTotals(ctx, vhost, now)
	}
	for {
		_, queues, err = r.listVhostsBy(ctx, list)
		if !mayPass(err) || time.Since(now) > r.options.patience() {
			return queues, err
		}
		if err := wait.For(ctx, outagePoll); err != nil {
			return nil, err
		}
	}
}

// captureMissing takes the listed queues that the backup lacks. One that the
// discovery missed cannot be told from one that was declared since, so both are taken.
func (r *run) captureMissing(ctx context.Context, listed []queue) error {
	positions, believedGone := r.entryPositions(), map[string]bool{}
	var missing []queue
	for _, q := range listed {
		position, found := positions[q.key()]
		if _, leftOut := r.tooShallow.Load(q.key()); !found {
			if !leftOut {
				missing = append(missing, q)
			}
			continue
		}
		switch entry := &r.entries[position]; {
		case entry.QueueType == q.Type && entry.Status != manifest.Skipped:
		case len(entry.Segments) > 0:
			entry.Conclude(manifest.Truncated, reason.Replaced.Because("it was deleted and declared again as a %s queue during the backup, "+
				"which holds messages of the old queue only; the next backup will have the new one", q.Type))
		default:
			missing, believedGone[q.key()] = append(missing, q), entry.QueueType == q.Type
		}
	}
	if len(missing) == 0 {
		return nil
	}
	r.observer.Log().Info("capturing queues that the first listing did not have", "queues", len(missing))
	r.entries = slices.DeleteFunc(r.entries, func(entry manifest.Queue) bool {
		_, again := believedGone[manifest.QueueKey(entry.Vhost, entry.Name)]
		return again
	})
	missing = r.catalogue.describe(ctx, missing)
	r.locks.expect(missing)
	err := r.captureEach(ctx, missing)
	for i := range r.entries {
		if entry := &r.entries[i]; entry.Status == manifest.Skipped && believedGone[manifest.QueueKey(entry.Vhost, entry.Name)] {
			entry.Conclude(manifest.Unread, reason.Unreconciled.Because("the management API lists it, and AMQP does not find it; "+
				"check that management_url and amqp_url lead to one cluster"))
		}
	}
	return err
}

func (r *run) entryPositions() map[string]int {
	positions := make(map[string]int, len(r.entries))
	for i, entry := range r.entries {
		positions[manifest.QueueKey(entry.Vhost, entry.Name)] = i
	}
	return positions
}
