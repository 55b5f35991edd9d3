package amqp091

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// DeclareLedger also binds the exchange to itself, so that a true listing of its
// bindings is never empty.
func (c *Conn) DeclareLedger(ctx context.Context) error {
	const name = broker.LedgerExchange
	return c.DeclareExchange(ctx, Exchange{Name: name, Type: "direct", Durable: true}, Binding{Source: name, Destination: name, ToExchange: true})
}

// ReplaceNotes adds the new note before it removes the old notes, so that a queue always has a note.
func (c *Conn) ReplaceNotes(ctx context.Context, queue string, old []string, note string) error {
	err := c.Bind(ctx, Binding{Source: broker.LedgerExchange, Destination: queue, RoutingKey: note})
	for _, stale := range old {
		if err == nil && stale != note {
			err = c.Unbind(ctx, Binding{Source: broker.LedgerExchange, Destination: queue, RoutingKey: stale})
		}
	}
	return err
}
