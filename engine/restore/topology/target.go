package topology

import (
	"context"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// target is all that a plan needs to know of the broker.
type target struct {
	version       broker.Version
	exchangeTypes []string
	// plugins is empty if they cannot be listed.
	plugins management.Plugins
	// denied has the deprecated features that the broker refuses, if any is wanted.
	denied  map[string]bool
	manager management.Identity
	// login is the manager's. A token's scopes are not those of a user of the same name.
	login management.Login
	// bindsAsPublisher means that typed bindings are wanted, and that AMQP does not admit the manager.
	bindsAsPublisher bool
	// publisher is the AMQP login.
	publisher string
	current   *definitions.Document
}

func (t target) isAdministrator() bool { return t.manager.Has(management.TagAdministrator) }

func readTarget(ctx context.Context, endpoint *amqp091.Client, prepared *Prepared) (target, error) {
	client := endpoint.Management
	t := target{publisher: endpoint.Username, login: client.Login}
	t.bindsAsPublisher = slices.ContainsFunc(prepared.wanted.Objects, definitions.Object.HasTypedArguments) && !endpoint.AdmitsManager(ctx)
	overview, err := client.Overview(ctx)
	if err != nil {
		return t, err
	}
	if t.version, err = broker.ParseVersion(overview.RabbitMQVersion); err != nil {
		return t, err
	}
	for _, exchangeType := range overview.ExchangeTypes {
		t.exchangeTypes = append(t.exchangeTypes, exchangeType.Name)
	}
	if t.manager, err = client.Whoami(ctx); err != nil {
		return t, err
	}
	if needed := neededPlugins(prepared.wanted); len(needed) > 0 {
		if t.plugins, err = client.Plugins(ctx, needed); err != nil {
			return t, err
		}
	}
	if slices.ContainsFunc(prepared.wanted.Objects, usesDeprecatedFeature) {
		if t.denied, err = readDeniedFeatures(ctx, client, t.version); err != nil {
			return t, err
		}
	}
	t.current, err = readDefinitions(ctx, client, t.manager, prepared.vhosts)
	return t, err
}

func readDefinitions(ctx context.Context, client *management.Client, me management.Identity, vhosts []string) (*definitions.Document, error) {
	data, err := client.CurrentDefinitions(ctx, me, vhosts)
	if err != nil {
		return nil, err
	}
	doc, err := definitions.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the broker's answer: %w", err)
	}
	// A topology knows the exchanges that every vhost has, but not those of plugins, such as amq.rabbitmq.event.
	return doc.Filter(func(o definitions.Object) bool {
		return o.Kind != definitions.KindExchange || !definitions.Builtin(o.Name())
	}), nil
}
