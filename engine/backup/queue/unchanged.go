package queue

import (
	"cmp"
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

// EarlierBackups are the finished backups of the job's series.
type EarlierBackups interface {
	// Find returns the queue's newest entry if that is [manifest.Queue.Reusable], or else nil.
	Find(ctx context.Context, vhost, name string) (*archive.StoredQueue, error)
}

// changeDetector recognizes a quorum queue that has not changed since an earlier backup read it.
// A wrong answer would put old messages in a backup that claims to be complete, so any doubt means a read.
type changeDetector struct {
	client  *management.Client
	earlier EarlierBackups
}

// findUnchanged returns the stored entry that has exactly the queue's messages, or nil.
func (d changeDetector) findUnchanged(ctx context.Context, q discover.Queue, f *queueFacts) *archive.StoredQueue {
	if !f.isParked() || f.token == "" {
		return nil
	}
	stored, err := d.earlier.Find(ctx, q.Vhost, q.Name)
	if err != nil {
		q.Events.Log().Info("the queue counts as changed, because the earlier backups could not be read", "cause", err)
	}
	if stored == nil || stored.Entry.MessageCount != f.State.Ready || stored.Entry.Position.Token != f.token || stored.Entry.Protocol != manifest.QueueProtocol(f.AMQP10) {
		return nil
	}
	now, settled, _ := d.client.RaftPosition(ctx, q.Vhost, q.Name) // A failure is not settled.
	// The ledger was read when the vhost was locked, and the queue may have been replaced since.
	if !settled || positionOf(now, f.ledger.currentToken(ctx, q.Name)) != *stored.Entry.Position {
		return nil
	}
	return stored
}

// readBy returns the id of the backup that read the entry's messages from the broker.
func readBy(stored *archive.StoredQueue) string {
	return cmp.Or(stored.Entry.UnchangedSince, stored.BackupID)
}

// copyUnchanged returns the new backup's entry for an unchanged queue, or nil if the queue must be read after all.
func copyUnchanged(ctx context.Context, draft *archive.Draft, q discover.Queue, stored *archive.StoredQueue) *manifest.Queue {
	seenAt := time.Now().UnixMilli()
	segments, err := draft.CopyQueue(ctx, stored)
	if err != nil {
		q.Events.Log().Warn("the queue is unchanged, but its earlier copy cannot be reused, so the queue has to be read", "earlier_backup", stored.BackupID, "cause", err)
		return nil
	}
	q.Events.Log().Debug("the queue is unchanged, and is not read again", "since", readBy(stored))
	return &manifest.Queue{
		MessageCount: stored.Entry.MessageCount, Segments: segments,
		Position: stored.Entry.Position, UnchangedSince: readBy(stored), UnchangedAt: seenAt,
	}
}
