package manifest

import "terraform-provider-rabbitmqbackup/engine/reason"

// NeedsAMQP10 reports whether the backup found the queue to be fed over AMQP 1.0.
// A converted copy was read over the protocol that the queue does not need.
func (q *Queue) NeedsAMQP10() bool {
	return (q.Protocol == OverAMQP10) != (q.ReasonCode == reason.QueueConverted)
}

// QueueProtocol names one of the two protocols that read a classic or quorum queue.
func QueueProtocol(isAMQP10 bool) Protocol {
	if isAMQP10 {
		return OverAMQP10
	}
	return OverAMQP
}
