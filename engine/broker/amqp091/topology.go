package amqp091

import (
	"context"
	"crypto/rand"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// Decimal is a decimal argument, for which Go has no type.
type Decimal = amqp.Decimal

// Exchange is an exchange to declare.
type Exchange struct {
	Name, Type          string
	Durable, AutoDelete bool
	Arguments           map[string]any
}

// Binding routes from an exchange to a queue, or to another exchange.
type Binding struct {
	Source, Destination, RoutingKey string
	ToExchange                      bool
	Arguments                       map[string]any
}

const noWait = true

// DeclareQueue declares a durable queue.
func (c *Conn) DeclareQueue(ctx context.Context, name string, arguments map[string]any) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, !noWait, arguments)
		return err
	})
}

// DeclareExchange declares the exchange and makes the bindings, in one round trip if there is one binding.
func (c *Conn) DeclareExchange(ctx context.Context, e Exchange, bindings ...Binding) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
		err := ch.ExchangeDeclare(e.Name, e.Type, e.Durable, e.AutoDelete, false, len(bindings) > 0, e.Arguments)
		for i := 0; err == nil && i < len(bindings); i++ {
			err = bindings[i].bind(ch)
		}
		return err
	})
}

// FindExchange returns broker.ErrNotFound if there is no such exchange.
func (c *Conn) FindExchange(ctx context.Context, name string) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, amqp.ExchangeDirect, false, false, false, !noWait, nil)
	})
}

// DeleteExchange succeeds also if there is no such exchange.
func (c *Conn) DeleteExchange(ctx context.Context, name string) error {
	return c.do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, !noWait) })
}

// Bind makes the binding.
func (c *Conn) Bind(ctx context.Context, b Binding) error { return c.do(ctx, b.bind) }

func (b Binding) bind(ch *amqp.Channel) error {
	if b.ToExchange {
		return ch.ExchangeBind(b.Destination, b.RoutingKey, b.Source, !noWait, b.Arguments)
	}
	return ch.QueueBind(b.Destination, b.RoutingKey, b.Source, !noWait, b.Arguments)
}

// Unbind succeeds also if there is no such binding.
func (c *Conn) Unbind(ctx context.Context, b Binding) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeUnbind(b.Destination, b.RoutingKey, b.Source, !noWait, b.Arguments)
		}
		return ch.QueueUnbind(b.Destination, b.RoutingKey, b.Source, b.Arguments)
	})
}

// CheckRouting returns broker.ErrDenied if the user could not declare an exchange with
// the prefix, bind the queue to it, and publish to it. It changes nothing: removing
// things that do not exist needs the same permissions as making them.
func (c *Conn) CheckRouting(ctx context.Context, exchangePrefix, queue string) error {
	exchange := exchangePrefix + rand.Text()
	if c.permittedPrefix != exchangePrefix {
		if err := c.DeleteExchange(ctx, exchange); err != nil {
			return err
		}
		if err := c.Unbind(ctx, Binding{Source: exchange, Destination: exchange, ToExchange: true}); err != nil {
			return err
		}
		c.permittedPrefix = exchangePrefix
	}
	return c.Unbind(ctx, Binding{Source: exchange, Destination: queue})
}

// TrialMessage is a message that is published only to learn whether the broker would take it.
type TrialMessage struct {
	Exchange, RoutingKey string
	Expiration, UserID   string
	BodyBytes            int64
}

// TryPublish publishes in a transaction that it rolls back, so no queue gets the
// message. The broker routes it all the same, and the firehose sees it.
func (c *Conn) TryPublish(ctx context.Context, m TrialMessage) error {
	publishing := amqp.Publishing{Expiration: m.Expiration, UserId: m.UserID, Body: make([]byte, m.BodyBytes)}
	return c.do(ctx, func(ch *amqp.Channel) error {
		if err := ch.Tx(); err != nil {
			return err
		}
		if err := ch.PublishWithContext(ctx, m.Exchange, m.RoutingKey, false, false, publishing); err != nil {
			return err
		}
		return ch.TxRollback()
	})
}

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
