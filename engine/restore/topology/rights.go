package topology

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// checkRights refuses what the management login's permissions do not let it
// declare. Only an administrator may read those, and an administrator's import
// needs none, so they are tried over AMQP.
func (p *Plan) checkRights(ctx context.Context, endpoint *amqp091.Client) error {
	declared := map[string][]definitions.Object{}
	for _, o := range p.writes {
		if o.IsEndpoint() || o.Kind == definitions.KindBinding {
			declared[o.Vhost()] = append(declared[o.Vhost()], o)
		}
	}
	for _, vhost := range p.prepared.vhosts {
		if len(declared[vhost]) == 0 || !p.before.HasVhost(vhost) {
			continue
		}
		if version := p.target.version; version.OlderThanTested() || version.NewerThanTested() {
			// A release that accepted the invalid requests would create the objects.
			p.warn("could not check whether user %q may create the definitions, because the check is untested on RabbitMQ %s", p.target.manager.Name, version)
			break
		}
		if err := p.tryDeclaring(ctx, endpoint.AsManager(), vhost, declared[vhost]); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if amqp091.IsLoginRefused(err) {
			p.warn("whether user %q may create the definitions could not be checked, as AMQP does not take the management API's login", p.target.manager.Name)
			break
		} else if err != nil {
			p.warn("whether user %q may create the definitions of vhost %q could not be checked: %v", p.target.manager.Name, vhost, err)
		}
	}
	return nil
}

func (p *Plan) tryDeclaring(ctx context.Context, endpoint *amqp091.Client, vhost string, objects []definitions.Object) error {
	conn, err := endpoint.Dial(ctx, vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	var denied []definitions.Key
	var example string
	for _, o := range objects {
		err := tryCreating(ctx, conn, o)
		switch code, reply := amqp091.Reply(err); {
		case code != 0 && errors.Is(err, broker.ErrDenied):
			if denied = append(denied, o.Key()); example == "" {
				example = reply
			}
		case err != nil && conn.IsClosed():
			return err
		}
	}
	if len(denied) > 0 {
		p.refuse("target."+p.target.login.Setting(),
			fmt.Sprintf("user %q lacks the permission to create %s (%q)", p.target.manager.Name, some(denied), example),
			"grant it, leave these out, or use an administrator's login")
	}
	return nil
}

// tryCreating makes a request that needs the same permissions as creating the
// object, and that cannot change anything: the broker checks permissions first,
// and then finds an argument invalid, or no such binding to remove.
func tryCreating(ctx context.Context, conn *amqp091.Conn, o definitions.Object) error {
	noSuchBinding := map[string]any{broker.OwnPrefix + "trial": true}
	switch o.Kind {
	case definitions.KindQueue:
		invalid := map[string]any{"x-queue-type": string(config.Classic), "x-max-length": -1}
		if exchange, set := o.Queue().Arguments["x-dead-letter-exchange"].(string); set {
			invalid["x-dead-letter-exchange"] = exchange
		}
		return conn.DeclareQueue(ctx, o.Name(), invalid)
	case definitions.KindExchange:
		if alternate := o.Exchange().Arguments.Text("alternate-exchange"); alternate != "" {
			if err := conn.Unbind(ctx, amqp091.Binding{Source: o.Name(), Destination: alternate, ToExchange: true, Arguments: noSuchBinding}); err != nil {
				return err
			}
		}
		invalid := map[string]any{"alternate-exchange": false}
		return conn.DeclareExchange(ctx, amqp091.Exchange{Name: o.Name(), Type: "fanout", Durable: true, Arguments: invalid})
	default:
		return conn.Unbind(ctx, amqpBinding(o.Binding(), noSuchBinding))
	}
}
