package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// cleanupTimeout leaves an interrupted restore time to stop within 5 s.
const cleanupTimeout = 2 * time.Second

// privateExchange is a fanout exchange that is bound to one queue. It delivers
// to that queue alone, and leaves the routing key and CC header as they were.
type privateExchange struct {
	client *amqp091.Client
	conn   *amqp091.Conn
	queue  plan.QueueName
	// name is set once the exchange is bound.
	name     []byte
	mayExist bool
}

func (p *privateExchange) ensure(ctx context.Context) error {
	if p.name != nil {
		return nil
	}
	name := p.queue.PrivateExchange()
	p.mayExist = true
	err := p.conn.DeclareExchange(ctx, amqp091.Exchange{Name: name, Type: "fanout", AutoDelete: true},
		amqp091.Binding{Source: name, Destination: p.queue.Name})
	switch {
	case errors.Is(err, broker.ErrDenied):
		return fmt.Errorf("could not declare the private exchange that keeps the messages out of other queues: %w. Grant the user %s", err, plan.PrivateExchangeRights)
	case err != nil:
		return fmt.Errorf("declare private exchange: %w", err)
	}
	p.name = []byte(name)
	return nil
}

// remove deletes the exchange, over a new connection if the sink's is closed or blocked.
func (p *privateExchange) remove(ctx context.Context) (err error) {
	if !p.mayExist {
		return nil
	}
	conn, name := p.conn, p.queue.PrivateExchange()
	if errors.Is(context.Cause(ctx), errNoAnswer) {
		err = errNoAnswer // The stop has already waited long enough for the broker.
	} else if ctx.Err() != nil || conn.IsClosed() || conn.Blocked() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if conn, err = p.client.Dial(ctx, p.queue.Vhost); err == nil {
			defer conn.Close()
		}
	}
	if err == nil {
		err = conn.DeleteExchange(ctx, name)
	}
	// A user who may not delete the exchange cannot have declared it.
	if err != nil && !errors.Is(err, broker.ErrDenied) {
		return fmt.Errorf("could not delete the private exchange %q, which is left for the next run to delete: %w", name, err)
	}
	return nil
}
