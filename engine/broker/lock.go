package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// LockQueue is the exclusive queue whose owner may read a virtual host.
const LockQueue = "rabbitmq-backup.lock"

// Lock claims the virtual host for reading until the connection ends: a second
// reader would find the first one's queues empty. It returns ErrExclusive if
// another connection has the claim.
func (c *Conn) Lock(ctx context.Context) error { return c.Own(ctx, LockQueue) }

// Own declares an exclusive queue, which ends with the connection. It returns
// ErrExclusive if another connection has it.
func (c *Conn) Own(ctx context.Context, queue string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		const durable, autoDelete, exclusive, noWait = false, false, true, false
		_, err := ch.QueueDeclare(queue, durable, autoDelete, exclusive, noWait, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		return err
	})
}

// IsUnownable reports whether err says that no such queue can be had: the user
// may not declare it, the vhost is full, or it is on a node that is down.
func IsUnownable(err error) bool {
	return errors.Is(err, ErrDenied) || errors.Is(err, ErrAborted) || errors.Is(err, ErrUnavailable)
}

// ownerPatience is ample for a running queue. For one whose node is down, the
// broker tries again for over a minute.
const ownerPatience = 10 * time.Second

var errStranded = fmt.Errorf("its node is %w", ErrUnavailable)

// CheckUnowned returns nil if there is no exclusive queue of that name, and
// ErrExclusive if another connection has it. The queue of a node that died can
// stay, ownerless and locked, until that node is back: that is ErrUnavailable,
// and may cost this connection.
func (c *Conn) CheckUnowned(ctx context.Context, queue string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, ownerPatience, errStranded)
	defer cancel()
	if _, err := c.Inspect(ctx, queue); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}
