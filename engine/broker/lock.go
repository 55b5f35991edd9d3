package broker

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// LockQueue is the exclusive queue whose owner may read a virtual host.
const LockQueue = "rabbitmq-backup.lock"

// Lock claims the virtual host for reading until the connection ends: a second
// reader would find the first one's queues empty. It returns ErrExclusive if
// another connection has the claim.
func (c *Conn) Lock(ctx context.Context) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(LockQueue, false, false, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		return err
	})
}
