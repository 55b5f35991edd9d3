package backup

import (
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// reconcileTotals sets each quorum queue's total against what was captured. A
// classic queue's was taken with its read.
func (r *run) reconcileTotals(ctx context.Context, listedAt time.Time) error {
	doubtful, freshAt := map[*archive.Queue]account{}, listedAt
	for i := range r.entries {
		entry := &r.entries[i]
		stored, pending := r.accounts.LoadAndDelete(archive.QueueKey(entry.Vhost, entry.Name))
		if !pending || entry.Status != archive.Captured {
			continue
		}
		a := stored.(account)                                         // Nothing else is stored.
		old, _ := r.catalogue.totalsSince(ctx, entry.Vhost, listedAt) // Having none is a doubt too.
		if a.needsFreshTotals(entry.RecordCount(), old[entry.Name]) {
			if doubtful[entry] = a; a.freshAt().After(freshAt) {
				freshAt = a.freshAt()
			}
		}
	}
	if err := wait.For(ctx, time.Until(freshAt)); err != nil {
		return err
	}
	for entry, a := range doubtful {
		switch totals, err := r.freshTotals(ctx, entry, freshAt); {
		case err == nil:
			if a.attached && totals.Unacknowledged > 0 && a.survey.MayDelay() {
				a.stranded = r.statsOf(ctx, r.catalogue.newQueue(management.Queue{Vhost: entry.Vhost, Name: entry.Name})).HeldOnLostNode()
			}
			recordUnseen(entry, a.unseenOfQuorum(entry.RecordCount(), totals))
		case errors.Is(err, broker.ErrNotFound): // It was deleted after its read.
			entry.UnseenUnknown = a.attached
		default:
			entry.UnseenUnknown = true
			entry.Conclude(archive.Truncated, unreconciled(err))
		}
	}
	return context.Cause(ctx)
}

func (r *run) freshTotals(ctx context.Context, entry *archive.Queue, freshAt time.Time) (management.QueueTotals, error) {
	all, err := r.catalogue.totalsSince(ctx, entry.Vhost, freshAt)
	if totals := all[entry.Name]; totals.Messages != nil || errors.Is(err, management.ErrUnreachable) {
		return totals, err
	}
	err = r.pool.Use(ctx, entry.Vhost, func(conn *broker.Conn) error {
		_, err := conn.Inspect(ctx, entry.Name)
		return err
	})
	if err != nil {
		return management.QueueTotals{}, err
	}
	return r.catalogue.totalsOf(ctx, entry.Vhost, entry.Name)
}
