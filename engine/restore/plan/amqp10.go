package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
)

// OverAMQP10 reports whether the queue's messages are in AMQP 1.0 form, and so are published over that protocol.
func (q *Queue) OverAMQP10() bool { return q.Recorded.Protocol == manifest.OverAMQP10 }

// amqp10Check refuses a target that would convert AMQP 1.0 messages, and allows for their connections.
type amqp10Check targetCheck

func (c amqp10Check) run(queues []*Queue) {
	concerned := targetsOf(queues, (*Queue).OverAMQP10)
	if len(concerned) == 0 {
		return
	}
	// Such a queue has a connection for its messages, beside the one for its private exchange.
	c.work.Connections = max(1, c.work.Connections/2)
	if version, err := broker.ParseVersion(c.target.Cluster.Version); err == nil && !version.SpeaksAMQP10() {
		c.refuse("target", fmt.Sprintf("RabbitMQ %s cannot store AMQP 1.0 messages as they are, and the backup has such messages for %s", version, Enumerate(concerned)),
			"restore to RabbitMQ 4, or leave those queues out with restore.queues.exclude")
	}
}
