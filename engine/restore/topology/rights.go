package topology

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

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
		if err := p.tryDeclaring(ctx, endpoint.AsManager(), vhost, declared[vhost]); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if errors.Is(err, amqp.ErrSASL) || errors.Is(err, amqp.ErrCredentials) {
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
		err := conn.Do(ctx, func(ch *amqp.Channel) error { return rehearse(ch, o) })
		refusal, refused := errors.AsType[*amqp.Error](err)
		switch {
		case refused && errors.Is(err, broker.ErrDenied):
			if denied = append(denied, o.Key()); example == "" {
				example = refusal.Reason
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

// rehearse makes a request that takes the same permissions as creating the
// object, and that cannot change anything: the broker checks permissions first,
// and then finds an argument invalid, or no such binding to remove.
func rehearse(ch *amqp.Channel, o definitions.Object) error {
	const durable, noWait = true, false
	noSuchBinding := amqp.Table{"rabbitmq-backup.trial": true}
	switch b := o.Binding(); {
	case o.Kind == definitions.KindQueue:
		invalid := amqp.Table{amqp.QueueTypeArg: string(config.Classic), amqp.QueueMaxLenArg: -1}
		if exchange, set := o.Queue().Arguments["x-dead-letter-exchange"].(string); set {
			invalid["x-dead-letter-exchange"] = exchange
		}
		_, err := ch.QueueDeclare(o.Name(), durable, false, false, noWait, invalid)
		return err
	case o.Kind == definitions.KindExchange:
		if alternate := o.Exchange().Arguments.Text("alternate-exchange"); alternate != "" {
			if err := ch.ExchangeUnbind(alternate, "", o.Name(), noWait, noSuchBinding); err != nil {
				return err
			}
		}
		return ch.ExchangeDeclare(o.Name(), amqp.ExchangeFanout, durable, false, false, noWait, amqp.Table{"alternate-exchange": false})
	case b.DestinationType == definitions.KindQueue:
		return ch.QueueUnbind(b.Destination, b.RoutingKey, b.Source, noSuchBinding)
	default:
		return ch.ExchangeUnbind(b.Destination, b.RoutingKey, b.Source, noWait, noSuchBinding)
	}
}
