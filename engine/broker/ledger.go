package broker

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// LedgerExchange keeps a short note for a queue, as the routing key of a binding
// to it. Every client of the cluster sees the note, and it ends with the queue.
//
// It is not internal, because the broker exports an internal exchange's bindings
// without the exchange, and then cannot import them.
const LedgerExchange = OwnPrefix + "ledger"

// DeclareLedger also binds the exchange to itself, so that a true listing of its
// bindings is never empty.
func (c *Conn) DeclareLedger(ctx context.Context) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		const durable, autoDelete, internal, noWait = true, false, false, false
		if err := ch.ExchangeDeclare(LedgerExchange, amqp.ExchangeDirect, durable, autoDelete, internal, noWait, nil); err != nil {
			return err
		}
		return ch.ExchangeBind(LedgerExchange, "", LedgerExchange, noWait, nil)
	})
}

// ReplaceNotes adds the new note before it removes the old ones, so that a queue is never without.
func (c *Conn) ReplaceNotes(ctx context.Context, queue string, old []string, note string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		err := ch.QueueBind(queue, note, LedgerExchange, false, nil)
		for _, stale := range old {
			if err == nil && stale != note {
				err = ch.QueueUnbind(queue, stale, LedgerExchange, nil)
			}
		}
		return err
	})
}
