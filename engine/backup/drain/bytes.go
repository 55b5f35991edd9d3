package drain

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/queue"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// bytesToCome returns the queue's bytes, which are the only sign of an AMQP 1.0 message beyond the
// first window. It returns 0 unless the count is of the very messages that the drain will get.
func bytesToCome(facts queue.Inspection) int64 {
	stats := facts.Stats
	isCurrent := stats.Ready == facts.State.Ready && stats.Persistent == facts.State.Ready && stats.Unacknowledged == 0
	if !facts.BytesShowAMQP10() || !isCurrent {
		return 0
	}
	return stats.ReadyBytes
}

// checkBytes returns why a drain that has ended cannot be shown to have its messages whole, if it cannot.
func checkBytes(entry manifest.Queue) (short reason.Reason) {
	d := entry.Drain
	if d.Protocol != manifest.OverAMQP || entry.RecordCount() != d.Depth || entry.MaybeTwice > 0 {
		return short
	}
	lacking := d.Bytes
	for _, s := range entry.Segments {
		if lacking -= s.BodyBytes; s.ExpiringCount > 0 {
			return short // Newer messages may have taken the place of some that expired.
		}
	}
	if lacking <= 0 {
		return short
	}
	return reason.QueueConverted.Because("every message was drained, over AMQP 0-9-1, but the broker counted %d bytes more than their bodies have. "+
		"So some were published over AMQP 1.0, and lack any subject, footer and type that AMQP 0-9-1 cannot carry. "+
		"Restore them with allow_partial, and name the queue in amqp10_queues in later drains", lacking)
}
