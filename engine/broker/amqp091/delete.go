package amqp091

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// DeleteQueue deletes a queue with its messages. It succeeds also if there is no such queue.
func (c *Conn) DeleteQueue(ctx context.Context, name string) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
		const ifUnused, ifEmpty = false, false // A quorum queue supports neither.
		_, err := ch.QueueDelete(name, ifUnused, ifEmpty, !noWait)
		return err
	})
}
