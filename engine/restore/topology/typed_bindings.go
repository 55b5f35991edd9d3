package topology

import (
	"context"
	"fmt"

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
			arguments[name] = amqp091.Decimal{Scale: d.Scale, Value: int32(d.Value)}
		}
	}
	return pool.Use(ctx, o.Vhost(), func(conn *amqp091.Conn) error { return conn.Bind(ctx, amqpBinding(o.Binding(), arguments)) })
}

func amqpBinding(b definitions.Binding, arguments map[string]any) amqp091.Binding {
	toExchange := b.DestinationType == definitions.KindExchange
	return amqp091.Binding{Source: b.Source, Destination: b.Destination, RoutingKey: b.RoutingKey, ToExchange: toExchange, Arguments: arguments}
}
