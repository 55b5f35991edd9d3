package backup

import (
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// reconcileTotals sets each quorum queue's total against what was captured. A
// classic queue's was taken with its read.
func (r *run) reconcileTotals(ctx context.Context, listedAt time.Time) error {
	doubtful, freshAt := map[*manifest.Queue]account{}, listedAt
	for i := range r.entries {
		entry := &r.entries[i]
		stored, pending := r.accounts.LoadAndDelete(manifest.QueueKey(entry.Vhost, entry.Name))
		if !pending || entry.Status != manifest.Captured {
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
			r.recordTotals(ctx, entry, a, totals)
		case errors.Is(err, broker.ErrNotFound): // It was deleted after its read.
			entry.UnseenUnknown = a.attached
		default:
			entry.UnseenUnknown = true
			entry.Conclude(manifest.Truncated, unreconciled(err))
		}
	}
	return context.Cause(ctx)
}

// recordTotals believes what the metrics say that consumers hold only if the queue itself agrees.
func (r *run) recordTotals(ctx context.Context, entry *manifest.Queue, a account, totals management.QueueTotals) {
	if a.attached && totals.Unacknowledged > 0 && a.survey.MayDelay() {
		a.stranded = r.statsOf(ctx, r.catalogue.newQueue(management.Queue{Vhost: entry.Vhost, Name: entry.Name})).HeldOnLostNode()
	}
	unseen := a.unseenOfQuorum(entry.RecordCount(), totals)
	if a.attached && !a.stranded {
		state, err := r.inspect(ctx, entry)
		if entry.UnseenUnknown = err != nil || !a.totalsFit(entry.RecordCount(), totals, state); entry.UnseenUnknown {
			delete(unseen, reason.WithConsumers)
		}
	}
	recordUnseen(entry, unseen)
}

func (r *run) freshTotals(ctx context.Context, entry *manifest.Queue, freshAt time.Time) (management.QueueTotals, error) {
	all, err := r.catalogue.totalsSince(ctx, entry.Vhost, freshAt)
	if totals := all[entry.Name]; totals.Messages != nil || errors.Is(err, management.ErrUnreachable) {
		return totals, err
	}
	if _, err := r.inspect(ctx, entry); err != nil {
		return management.QueueTotals{}, err
	}
	return r.catalogue.totalsOf(ctx, entry.Vhost, entry.Name)
}

func (r *run) inspect(ctx context.Context, entry *manifest.Queue) (state broker.QueueState, err error) {
	err = r.pool.Use(ctx, entry.Vhost, func(conn *amqp091.Conn) (err error) {
		state, err = conn.Inspect(ctx, entry.Name)
		return err
	})
	return state, err
}
