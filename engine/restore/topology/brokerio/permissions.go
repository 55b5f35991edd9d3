package brokerio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// tryPermissions refuses the plan if the manager may not declare its objects. Only
// an administrator may read permissions, and an administrator's import needs none,
// so any other user's permissions are tried over AMQP.
func tryPermissions(ctx context.Context, endpoint *amqp091.Client, plan *topology.Plan) error {
	const unchecked = "the permissions of user %q to create definitions could not be checked"
	manager, version := plan.Target.Manager, plan.Target.Version
	declared := map[string][]definitions.Object{}
	for _, o := range plan.Writes {
		if (o.IsResource() || o.Kind == definitions.KindBinding) && plan.Before().HasVhost(o.Vhost()) {
			declared[o.Vhost()] = append(declared[o.Vhost()], o)
		}
	}
	if manager.IsAdministrator || len(declared) == 0 {
		return nil
	}
	if version.OlderThanTested() || version.NewerThanTested() {
		// A release that accepted the invalid requests would create the objects.
		plan.Warn(unchecked+", because the check is untested on RabbitMQ %s", manager.Name, version)
		return nil
	}
	for _, vhost := range slices.Sorted(maps.Keys(declared)) {
		switch err := tryVhost(ctx, endpoint.AsManager(), plan, vhost, declared[vhost]); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case amqp091.IsLoginRefused(err):
			plan.Warn(unchecked+", because AMQP does not accept the management API's login", manager.Name)
			return nil
		case err != nil:
			plan.Warn(unchecked+" in vhost %q: %v", manager.Name, vhost, err)
		}
	}
	return nil
}

func tryVhost(ctx context.Context, endpoint *amqp091.Client, plan *topology.Plan, vhost string, objects []definitions.Object) error {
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
		plan.Refuse("target."+plan.Target.Manager.Setting,
			fmt.Sprintf("user %q lacks the permission to create %s (%q)", plan.Target.Manager.Name, topology.Enumerate(denied), example),
			"grant the permission, leave these objects out, or use an administrator's login")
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
