package backup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// reconciler compares what was captured with what the broker says by a second
// route, and captures what that shows to be missing.
type reconciler struct {
	sources   *sources
	collector *collector
	log       *slog.Logger
	// lacks are the shortfalls that concern no single queue.
	lacks []reason.Reason
	// failure is why the last comparison could not be made, or nil.
	failure error
}

func unreconciled(cause error) reason.Reason {
	return reason.Unreconciled.Because("what was captured could not be compared with the broker: %v. Take another backup", cause)
}

func (r *reconciler) reconcile(ctx context.Context, inScope func(discover.Queue) bool) error {
	listedAt := time.Now()
	r.failure = nil
	var listed []discover.Queue
	err := capture.Retry(ctx, r.log, r.sources.settings.OutageTimeout, capture.IsTransient, func() (_ bool, err error) {
		listed, err = r.sources.finder.FindByTotals(ctx, listedAt)
		return false, err
	})
	if err != nil {
		return r.recordFailure(ctx, err)
	}
	listed = slices.DeleteFunc(listed, func(q discover.Queue) bool { return q.Exclusive || !inScope(q) })
	if err := r.captureMissing(ctx, listed); err != nil {
		return err
	}
	return r.reconcileTotals(ctx, listedAt)
}

// recordFailure makes the backup partial because the broker could not be asked. The manifest
// is still written, because what has been captured may be the last copy.
func (r *reconciler) recordFailure(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		r.lacks, r.failure = append(r.lacks, unreconciled(err)), err
	}
	return context.Cause(ctx)
}

// captureMissing takes the listed queues that the backup lacks. A queue that the first listing
// missed looks the same as a queue that was declared since, so both are taken.
func (r *reconciler) captureMissing(ctx context.Context, listed []discover.Queue) error {
	c, entries := r.collector, map[string]*manifest.Queue{}
	for i, entry := range c.entries {
		entries[discover.KeyOf(entry)] = &c.entries[i]
	}
	var missing []discover.Queue
	// again has the queues that have an entry already, and whether that says the same queue was deleted.
	again := map[string]bool{}
	for _, q := range listed {
		switch entry := entries[q.Key()]; {
		case entry == nil:
			if !c.tooSmall[q.Key()] {
				missing = append(missing, q)
			}
		case entry.QueueType == q.Type && entry.Status != manifest.Skipped:
		case len(entry.Segments) > 0:
			entry.Conclude(manifest.Truncated, reason.Replaced.Because("the queue was deleted and declared again as a %s queue during the backup. "+
				"This backup has messages of the old queue only. The next backup will have the new queue", q.Type))
		default:
			missing, again[q.Key()] = append(missing, q), entry.QueueType == q.Type
		}
	}
	if len(missing) == 0 {
		return nil
	}
	r.sources.drains.WarnOfUnplanned(missing, r.sources.warnings)
	r.log.Info("capturing queues that the first listing did not have", "queues", len(missing))
	c.entries = slices.DeleteFunc(c.entries, func(entry manifest.Queue) bool {
		_, found := again[discover.KeyOf(entry)]
		return found
	})
	err := c.captureAll(ctx, r.sources.broker.Catalog.Describe(ctx, missing))
	for i := range c.entries {
		if entry := &c.entries[i]; entry.Status == manifest.Skipped && again[discover.KeyOf(*entry)] {
			entry.Conclude(manifest.Unread, reason.Unreconciled.Because("the management API lists the queue, but AMQP does not find it. "+
				"Check that management_url and amqp_url lead to the same cluster"))
		}
	}
	return err
}

// reconcileTotals compares each quorum queue's total with what was captured. A
// classic queue's total was compared when it was read.
func (r *reconciler) reconcileTotals(ctx context.Context, listedAt time.Time) error {
	doubtful, freshAt := map[*manifest.Queue]*capture.Account{}, listedAt
	for i := range r.collector.entries {
		entry := &r.collector.entries[i]
		account := r.collector.accounts[discover.KeyOf(*entry)]
		if account == nil || entry.Status != manifest.Captured {
			continue
		}
		old, _ := r.sources.broker.Catalog.TotalsSince(ctx, entry.Vhost, listedAt) // Having no totals is a doubt too.
		if account.NeedsFreshTotals(entry.RecordCount(), old[entry.Name]) {
			if doubtful[entry] = account; account.FreshAt().After(freshAt) {
				freshAt = account.FreshAt()
			}
		}
	}
	clear(r.collector.accounts)
	if err := wait.For(ctx, time.Until(freshAt)); err != nil {
		return err
	}
	for entry, account := range doubtful {
		switch totals, err := r.freshTotals(ctx, entry, freshAt); {
		case err == nil:
			r.recordTotals(ctx, entry, account, totals)
		case errors.Is(err, broker.ErrNotFound): // The queue was deleted after its read.
			entry.UnseenUnknown = account.Attached
		default:
			entry.UnseenUnknown = true
			entry.Conclude(manifest.Truncated, unreconciled(err))
		}
	}
	return context.Cause(ctx)
}

func (r *reconciler) freshTotals(ctx context.Context, entry *manifest.Queue, freshAt time.Time) (management.QueueTotals, error) {
	all, err := r.sources.broker.Catalog.TotalsSince(ctx, entry.Vhost, freshAt)
	if totals := all[entry.Name]; totals.Messages != nil || errors.Is(err, management.ErrUnreachable) {
		return totals, err
	}
	if _, err := r.sources.broker.Inspect(ctx, entry.Vhost, entry.Name); err != nil {
		return management.QueueTotals{}, err
	}
	return r.sources.broker.Catalog.TotalsOf(ctx, entry.Vhost, entry.Name)
}

// recordTotals believes what the metrics say that consumers hold only if the queue itself agrees.
func (r *reconciler) recordTotals(ctx context.Context, entry *manifest.Queue, account *capture.Account, totals management.QueueTotals) {
	onLostNode := account.Attached && totals.Unacknowledged > 0 && account.Facts.MayDelay() &&
		r.sources.broker.Catalog.Stats(ctx, entry.Vhost, entry.Name).HeldOnLostNode()
	unseen := account.Unseen(entry.RecordCount(), totals, onLostNode)
	if account.Attached && !onLostNode {
		state, err := r.sources.broker.Inspect(ctx, entry.Vhost, entry.Name)
		if entry.UnseenUnknown = err != nil || !account.TotalsFit(entry.RecordCount(), totals, state); entry.UnseenUnknown {
			delete(unseen, reason.WithConsumers)
		}
	}
	capture.RecordUnseen(entry, unseen)
}
