package topology

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// checkTypedBinding refuses a binding that must be made over AMQP, if the
// management login will lack the permissions. Unlike an import, AMQP needs them
// of an administrator too. Those of other users are tried by checkRights.
func (p *Plan) checkTypedBinding(o definitions.Object) {
	b, user, setting := o.Binding(), p.target.manager.Name, p.target.login.Setting()
	if p.target.bindsAsPublisher {
		user, setting = p.target.publisher, "amqp_url"
	} else if p.target.login.IsToken() {
		return
	}
	permission, granted := p.after.Permission(user, b.Vhost)
	_, isInternalUser := p.after.User(user)
	// The broker gives full access to the user who creates a vhost.
	if !isInternalUser || !granted && !p.before.HasVhost(b.Vhost) && !p.target.bindsAsPublisher {
		return
	}
	if !p.after.Permits(permission.Read, b.Source) || !p.after.Permits(permission.Write, b.Destination) {
		p.refuse("target."+setting,
			fmt.Sprintf("%s can be created only over AMQP, and user %q lacks the permissions", o, user),
			fmt.Sprintf("grant read on %q and write on %q", b.Source, b.Destination))
	}
}

// binder returns the endpoint whose login creates typed bindings.
func (p *Plan) binder() *amqp091.Client {
	if p.target.bindsAsPublisher {
		return p.endpoint
	}
	return p.endpoint.AsManager()
}

// bindOverAMQP creates a binding whose arguments JSON cannot express.
func bindOverAMQP(ctx context.Context, pool *amqp091.Pool, o definitions.Object) error {
	arguments, err := o.TypedArguments()
	if err != nil {
		return err
	}
	for name, value := range arguments {
		if d, ok := value.(definitions.Decimal); ok {
			arguments[name] = amqp.Decimal{Scale: d.Scale, Value: int32(d.Value)}
		}
	}
	const noWait = false
	b := o.Binding()
	return pool.Use(ctx, b.Vhost, func(conn *amqp091.Conn) error {
		return conn.Do(ctx, func(ch *amqp.Channel) error {
			if b.DestinationType == definitions.KindQueue {
				return ch.QueueBind(b.Destination, b.RoutingKey, b.Source, noWait, arguments)
			}
			return ch.ExchangeBind(b.Destination, b.RoutingKey, b.Source, noWait, arguments)
		})
	})
}
