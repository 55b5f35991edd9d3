package amqp091

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// DeclareLedger also binds the exchange to itself, so that a true listing of its
// bindings is never empty.
func (c *Conn) DeclareLedger(ctx context.Context) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		const durable, autoDelete, internal, noWait = true, false, false, false
		if err := ch.ExchangeDeclare(broker.LedgerExchange, amqp.ExchangeDirect, durable, autoDelete, internal, noWait, nil); err != nil {
			return err
		}
		return ch.ExchangeBind(broker.LedgerExchange, "", broker.LedgerExchange, noWait, nil)
	})
}

// ReplaceNotes adds the new note before it removes the old ones, so that a queue is never without.
func (c *Conn) ReplaceNotes(ctx context.Context, queue string, old []string, note string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		err := ch.QueueBind(queue, note, broker.LedgerExchange, false, nil)
		for _, stale := range old {
			if err == nil && stale != note {
				err = ch.QueueUnbind(queue, stale, broker.LedgerExchange, nil)
			}
		}
		return err
	})
}
