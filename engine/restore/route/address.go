package route

import (
	"bytes"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// Address decides the routing key with which a message reaches its queue.
type Address struct {
	// The queue's name in the backup, and on the target.
	source, target []byte
	direct         bool
}

// NewAddress returns the address of a queue.
func NewAddress(q *plan.Queue, mode config.PublishMode) Address {
	return Address{source: []byte(q.Source.Name), target: []byte(q.Target.Name), direct: mode == config.PublishDirect}
}

// Apply gives a message that is sent by the queue's name the name that the queue has on the target.
func (a Address) Apply(m *message.Message) {
	if a.direct || len(m.Exchange) == 0 && bytes.Equal(m.RoutingKey, a.source) {
		m.Exchange, m.RoutingKey = nil, a.target
	}
}
