package manifest

import "terraform-provider-rabbitmqbackup/engine/reason"

// NeedsAMQP10 reports whether the backup found the queue to be fed over AMQP 1.0.
// A converted copy was read over the protocol that the queue does not need.
func (q *Queue) NeedsAMQP10() bool {
	return (q.Protocol == OverAMQP10) != (q.ReasonCode == reason.QueueConverted)
}
