package topology

import (
	"context"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// target is all that a plan needs to know of the broker.
type target struct {
	version       broker.Version
	exchangeTypes []string
	// applications are the running plugins, or empty if they cannot be listed.
	applications []string
	// denied has the deprecated features that the broker refuses, if any is wanted.
	denied  map[string]bool
	manager management.Identity
	// publisher is the AMQP login.
	publisher string
	current   *definitions.Document
}

func (t target) isAdministrator() bool { return t.manager.Has(management.TagAdministrator) }

func readTarget(ctx context.Context, endpoint *broker.Endpoint, prepared *Prepared) (target, error) {
	client := endpoint.Management
	t := target{publisher: endpoint.Username}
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
	if slices.ContainsFunc(prepared.wanted.Objects, needsPlugin) {
		if t.applications, err = client.Applications(ctx); err != nil && !management.IsDenied(err) {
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
	return doc, nil
}
