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

// Return is how held messages go back to their queue.
type Return int

// The ways to return messages.
const (
	ByClosing Return = iota
	ByNack
	ByReject
)

func (r Return) String() string {
	return [...]string{ByClosing: "closing the channel", ByNack: "basic.nack", ByReject: "basic.reject"}[r]
}

// Method is how one queue is read and returned. Package safety chooses it.
type Method struct {
	// Get means basic.get, not a consumer.
	Get    bool
	Return Return
	// OnlyFailuresCount means that the queue sets no nack against its delivery limit.
	OnlyFailuresCount bool
	// OvertakesFrom is the least priority at which a new message can be delivered
	// before an older one. At 0, a message without a priority can too.
	OvertakesFrom int
}

// ConsumersPerChannel is how many quorum consumers one channel returns in order.
// When it closes, a broker before 4.1.1 walks a map that is sorted up to 32 keys,
// and the queue may run on such a node whichever one we are connected to.
func (m Method) ConsumersPerChannel() int {
	if m.Return == ByNack {
		return 1 << 20
	}
	return 32
}

// QueueState is a queue's answer to a passive declare.
type QueueState struct {
	Ready     int64
	Consumers int
}

// ConsumerTimeout replaces a quorum queue's own where [Version.TakesConsumerTimeout].
// That one is for applications that forget to acknowledge, and would cut a long hold off.
const ConsumerTimeout = 24 * time.Hour
