package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

const impersonatorTag = "impersonator"

// rightsTrials adds to the facts what the target would not let the user publish over AMQP.
type rightsTrials struct {
	pool     *amqp091.Pool
	facts    *plan.Target
	settings config.Restore
	version  broker.Version
	work     *plan.Work
	source   records.Source
	readable bool
}

// run takes a vhost that the user can connect to now, or nil if there is none.
func (r rightsTrials) run(ctx context.Context, openVhost *string) error {
	queues := plan.Filter(r.work.Queues, func(q *plan.Queue) bool { return q.Pending() && !q.Start.ViaStreamProtocol })
	if len(queues) == 0 {
		return nil
	}
	err := r.withTrials(ctx, openVhost, func(ctx context.Context, conn *amqp091.Conn) error {
		if err := r.tryMessageSize(ctx, conn, queues); err != nil {
			return err
		}
		return r.tryUserIDs(ctx, conn, queues)
	})
	byVhost := plan.ByVhost(queues)
	for _, name := range slices.Sorted(maps.Keys(byVhost)) {
		if err == nil {
			err = r.tryRoutes(ctx, name, byVhost[name])
		}
	}
	return err
}

// withTrials lends learn a connection for its trials, or nil if vhost is nil.
// Rather than wait for an alarm to clear, it calls learn again with nil.
func (r rightsTrials) withTrials(ctx context.Context, vhost *string, learn func(context.Context, *amqp091.Conn) error) error {
	if vhost != nil && !r.facts.Alarm {
		if err := trial.UntilBlocked(ctx, r.pool, *vhost, learn); !errors.Is(err, trial.ErrBlocked) {
			return err
		}
		r.facts.Alarm = true
	}
	return learn(ctx, nil)
}

func (r rightsTrials) tryMessageSize(ctx context.Context, conn *amqp091.Conn, queues []*plan.Queue) (err error) {
	if conn == nil {
		r.facts.MaxMessageSize, r.facts.SizeAssumed = r.version.DefaultMaxMessageSize(), true
		return nil
	}
	var largest int64
	for _, q := range queues {
		largest = max(largest, q.LargestMessage)
	}
	r.facts.MaxMessageSize, err = trial.MaxMessageSize(ctx, conn, largest)
	return err
}

func (r rightsTrials) tryUserIDs(ctx context.Context, conn *amqp091.Conn, queues []*plan.Queue) (err error) {
	if r.settings.UserID == config.UserIDDrop {
		return nil
	}
	for _, q := range queues {
		if other, found := q.ForeignUserID(r.facts.User); found {
			r.facts.Impersonates, err = r.mayImpersonate(ctx, conn, other)
			break
		}
	}
	return err
}

func (r rightsTrials) mayImpersonate(ctx context.Context, conn *amqp091.Conn, other string) (plan.Answer, error) {
	if tags, known := r.facts.Definitions.Writes.Tags(r.facts.User); known {
		return answer(slices.Contains(tags, impersonatorTag)), nil
	}
	if conn != nil {
		if allowed, err := trial.MayImpersonate(ctx, conn, other); !errors.Is(err, broker.ErrDenied) {
			return answer(allowed), err
		}
	}
	return plan.Unknown, nil
}

// tryRoutes learns whether the messages of a vhost's queues can be routed to those queues.
func (r rightsTrials) tryRoutes(ctx context.Context, name string, queues []*plan.Queue) error {
	destination := r.work.Vhosts[name]
	vhost, trialsIn := route.NewVhost(name, r.facts.User, destination), &name
	if destination.OpensLater || destination.Permission != nil {
		trialsIn = nil
	} else if !trial.CanTryExchanges(r.version) {
		r.facts.ExchangesUntried = true
	}
	return r.withTrials(ctx, trialsIn, func(ctx context.Context, conn *amqp091.Conn) error {
		if r.settings.PublishMode == config.PublishReplay {
			return r.tryExchanges(ctx, conn, vhost, queues, r.facts.Vhosts[name].Exchanges)
		}
		for _, q := range queues {
			exchange, err := r.findUnroutable(ctx, conn, vhost, q)
			if err != nil {
				return err
			}
			update(r.facts, q, func(facts *plan.QueueFacts) { facts.NoRoute = exchange })
		}
		return nil
	})
}

// findUnroutable returns the exchange of a message that needs a private exchange,
// if the queue cannot have one. Only the messages' keys and headers tell, so they are read.
func (r rightsTrials) findUnroutable(ctx context.Context, conn *amqp091.Conn, vhost *route.Vhost, q *plan.Queue) (*string, error) {
	if allowed, err := vhost.MayUsePrivate(ctx, conn, q.Target); allowed || err != nil || !r.readable {
		return nil, err
	}
	router := vhost.NewRouter(conn, q, r.settings.PublishMode, r.work.Mapping)
	for editor, err := range r.source.Messages(ctx, q, q.Start.Confirmed, q.Messages) {
		if err != nil {
			return nil, err
		}
		if usable, err := router.Retarget(ctx, &editor.Message, editor.Properties.Headers()); !usable {
			return new(string(editor.Message.Exchange)), err
		}
	}
	return nil, nil
}

func (r rightsTrials) tryExchanges(ctx context.Context, conn *amqp091.Conn, vhost *route.Vhost, queues []*plan.Queue, exchanges map[string]plan.Exchange) (err error) {
	clear(exchanges) // An alarm may have ended an earlier call.
	for _, q := range queues {
		for _, name := range q.Exchanges(r.work.Mapping) {
			if _, tried := exchanges[name]; tried {
				continue
			}
			if exchanges[name], err = vhost.Exchange(ctx, conn, name); err != nil {
				return err
			}
		}
	}
	return nil
}
