package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/internal/ownname"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// cleanupTimeout leaves an interrupted restore time to stop within 5 s.
const cleanupTimeout = 2 * time.Second

// privateExchange is a fanout that is bound to one queue, so that it delivers
// there alone and leaves the routing key and CC header as they were.
type privateExchange struct {
	endpoint *amqp091.Client
	conn     *amqp091.Conn
	queue    plan.QueueName
	// name is set once the exchange is bound.
	name     []byte
	mayExist bool
}

func (p *privateExchange) ensure(ctx context.Context) error {
	if p.name != nil {
		return nil
	}
	name := ownname.PrivateExchange(p.queue.Name)
	p.mayExist = true
	err := p.conn.DeclareExchange(ctx, amqp091.Exchange{Name: name, Type: "fanout", AutoDelete: true},
		amqp091.Binding{Source: name, Destination: p.queue.Name})
	switch {
	case errors.Is(err, broker.ErrDenied):
		return fmt.Errorf("a message can reach this queue alone only through a private exchange: %w; %s", err, plan.PrivateExchangeRemedy)
	case err != nil:
		return fmt.Errorf("set up a private exchange: %w", err)
	}
	p.name = []byte(name)
	return nil
}

// remove deletes the exchange, over a new connection if ours is of no use.
func (p *privateExchange) remove(ctx context.Context) (err error) {
	if !p.mayExist {
		return nil
	}
	conn, name := p.conn, ownname.PrivateExchange(p.queue.Name)
	if errors.Is(context.Cause(ctx), errSilent) {
		err = errSilent // A stop has waited long enough for it.
	} else if ctx.Err() != nil || conn.IsClosed() || conn.Blocked() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if conn, err = p.endpoint.Dial(ctx, p.queue.Vhost); err == nil {
			defer conn.Close()
		}
	}
	if err == nil {
		err = conn.DeleteExchange(ctx, name)
	}
	// A user who may not delete it could not have made it.
	if err != nil && !errors.Is(err, broker.ErrDenied) {
		return fmt.Errorf("exchange %q is left for the next run to remove: %w", name, err)
	}
	return nil
}
