package amqp091

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Purge deletes a queue's ready messages, and returns how many there were.
func (c *Conn) Purge(ctx context.Context, queue string) (purged int, err error) {
	err = c.do(ctx, func(ch *amqp.Channel) (err error) {
		purged, err = ch.QueuePurge(queue, !noWait)
		return err
	})
	return purged, err
}
