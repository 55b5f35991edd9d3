package drain

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/queue"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Beyond the first window, an AMQP 1.0 message leaves one trace in a drain over AMQP 0-9-1: the broker counts
// its properties towards the queue's bytes, and of any other message only the body.

// bytesToCome returns the queue's bytes, or 0 unless the count is of the very messages that the drain will get.
func bytesToCome(facts queue.Inspection) int64 {
	q, stats := facts.Queue, facts.Stats
	dropsMessages := q.TTL != nil || q.MaxLength != nil || q.MaxLengthBytes != nil
	countsAllProperties := q.Type == config.Quorum && facts.Version.AtLeast(4, 3) || facts.Version.NewerThanTested()
	if !facts.Version.SpeaksAMQP10() || countsAllProperties {
		return 0
	}
	isCurrent := stats.Ready == facts.State.Ready && stats.Persistent == facts.State.Ready && stats.Unacknowledged == 0
	if dropsMessages || facts.State.Consumers > 0 || !isCurrent {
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
