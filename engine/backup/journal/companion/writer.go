package companion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// writer makes the requests that change one job's objects in one vhost.
type writer struct {
	broker *discover.Broker
	id     ID
	vhost  string
}

func (w writer) use(ctx context.Context, task func(*amqp091.Conn) error) error {
	return w.broker.Pool.Use(ctx, w.vhost, task)
}

func (r route) to(queue string) amqp091.Binding {
	arguments := maps.Clone(r.arguments)
	for name, value := range arguments {
		if d, ok := value.(definitions.Decimal); ok {
			arguments[name] = amqp091.Decimal{Scale: d.Scale, Value: int32(d.Value)}
		}
	}
	return amqp091.Binding{Source: r.exchange, Destination: queue, RoutingKey: r.key, Arguments: arguments}
}

// checkPermissions changes nothing: removing what does not exist needs the same permissions as making it.
func (w writer) checkPermissions(ctx context.Context, ch *change) error {
	companion := w.id.Companion(ch.Queue.Name)
	return w.use(ctx, func(conn *amqp091.Conn) error {
		if err := conn.DeleteExchange(ctx, companion); err != nil {
			return err
		}
		for _, r := range append([]route{{exchange: companion}, {exchange: w.id.Exchange()}}, ch.bind...) {
			r.arguments = map[string]any{broker.OwnPrefix + "trial": true}
			if err := conn.Unbind(ctx, r.to(companion)); err != nil {
				return err
			}
		}
		return nil
	})
}

// prepareVhost comes before any companion, so that none is ever under another policy.
func (w writer) prepareVhost(ctx context.Context, d decision) error {
	if d.policy != nil {
		if err := w.broker.Client.Management.Put(ctx, management.Path("policies", w.vhost, w.id.Policy()), d.policy); err != nil {
			return fmt.Errorf("set policy %q: %w", w.id.Policy(), err)
		}
	}
	if !d.declareExchange {
		return nil
	}
	return w.use(ctx, func(conn *amqp091.Conn) error {
		return conn.DeclareExchange(ctx, amqp091.Exchange{Name: w.id.Exchange(), Type: "direct", Durable: true})
	})
}

func (w writer) create(ctx context.Context, ch *change) error {
	return w.use(ctx, func(conn *amqp091.Conn) error {
		return conn.DeclareQueue(ctx, w.id.Companion(ch.Queue.Name), arguments(w.id, ch.Queue.Name, len(ch.Queue.Members), time.Now()))
	})
}

func (w writer) unbind(ctx context.Context, ch *change) error {
	return w.use(ctx, func(conn *amqp091.Conn) error {
		for _, r := range ch.unbind {
			if err := conn.Unbind(ctx, r.to(ch.Companion)); err != nil {
				return fmt.Errorf("unbind queue %q from %s: %w", ch.Companion, r, err)
			}
		}
		return nil
	})
}

func (w writer) bind(ctx context.Context, ch *change) error {
	return w.use(ctx, func(conn *amqp091.Conn) error {
		for _, r := range ch.bind {
			if err := conn.Bind(ctx, r.to(ch.Companion)); err != nil {
				return err
			}
		}
		// The time is rounded up, so that a gap which ends at it is never too short.
		ch.BoundAt, ch.Rebound = time.UnixMilli(time.Now().UnixMilli()+1), true
		return conn.Bind(ctx, newNote(w.id, ch.BoundAt).to(ch.Companion))
	})
}

// counts are a companion's state now, and its total, which lags but includes the messages that a consumer holds.
type counts struct {
	broker.QueueState

	total int64
}

func (w writer) count(ctx context.Context, companion string) (c counts, _ error) {
	err := w.use(ctx, func(conn *amqp091.Conn) (err error) {
		c.QueueState, err = conn.Depth(ctx, companion)
		return err
	})
	if err != nil || c.Ready > 0 {
		return c, err
	}
	totals, err := w.broker.Catalog.TotalsOf(ctx, w.vhost, companion)
	if err == nil {
		c.total = *totals.Messages
	}
	return c, err
}

func (w writer) deleteExchange(ctx context.Context) error {
	return w.use(ctx, func(conn *amqp091.Conn) error { return conn.DeleteExchange(ctx, w.id.Exchange()) })
}

func (w writer) deletePolicy(ctx context.Context) error {
	return w.broker.Client.Management.DeletePolicy(ctx, w.vhost, w.id.Policy())
}

func (w writer) delete(ctx context.Context, companion string) error {
	return w.use(ctx, func(conn *amqp091.Conn) error { return conn.DeleteQueue(ctx, companion) })
}

// refusalFor returns the reason if err concerns one companion, and false for an outage.
func (w writer) refusalFor(err error) (reason.Reason, bool) {
	code, _ := amqp091.Reply(err)
	switch {
	case errors.Is(err, broker.ErrDenied):
		return reason.Denied.Because("the user lacks a permission: %v. It needs all three permissions on names that start with %q, and read on the queue's exchanges and their topics. "+
			`Grant them with: rabbitmqctl set_permissions --vhost=%s -- %s '^rabbitmq-backup\.' '.*' '.*'`,
			err, broker.JournalPrefix, terminal.Quote(w.vhost), terminal.Quote(w.broker.Client.Username)), true
	case code != 0 && !errors.Is(err, broker.ErrConnectionLost):
		return reason.Aborted.Because("its companion queue could not be set up: %v. Check the broker's log and its limits on queues", err), true
	}
	return reason.Reason{}, false
}
