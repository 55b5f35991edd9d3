package broker

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Queue is what a reader must know of a classic or quorum queue.
type Queue struct {
	Name                 string
	Type                 config.QueueType
	SingleActiveConsumer bool
	// DeliveryLimit counts only if Limited; see [Version.DeliveryLimit].
	DeliveryLimit int64
	Limited       bool
}

// QueueState is a queue's answer to a passive declare.
type QueueState struct {
	Ready     int64
	Consumers int
}

// ConsumerTimeout replaces a quorum queue's timeout where [Version.TakesConsumerTimeout].
// The queue's timeout is meant for applications that forget to acknowledge, and would end a long read.
const ConsumerTimeout = 24 * time.Hour
