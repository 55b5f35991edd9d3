// Package brokerio reads and writes the definitions of a broker. Package topology decides what to write.
package brokerio

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// NewPlan reads the target, and compares it with the prepared definitions. It
// writes nothing, and an error means only that the target could not be read.
func NewPlan(ctx context.Context, endpoint *amqp091.Client, prepared *topology.Prepared, settings config.Restore) (*topology.Plan, error) {
	target, err := readTarget(ctx, endpoint, prepared)
	if err != nil {
		return nil, fmt.Errorf("could not read the target's definitions: %w", err)
	}
	plan := topology.Compare(prepared, target, settings)
	return plan, tryPermissions(ctx, endpoint, plan)
}

func readTarget(ctx context.Context, endpoint *amqp091.Client, prepared *topology.Prepared) (topology.Target, error) {
	client, t := endpoint.Management, topology.Target{Publisher: endpoint.Username, Plugins: map[string]bool{}}
	if client == nil {
		return t, nil
	}
	t.BindsAsPublisher = slices.ContainsFunc(prepared.Wanted.Objects, definitions.Object.HasTypedArguments) && !endpoint.AdmitsManager(ctx)
	overview, err := client.Overview(ctx)
	if err != nil {
		return t, err
	}
	if t.Version, err = broker.ParseVersion(overview.RabbitMQVersion); err != nil {
		return t, err
	}
	for _, exchangeType := range overview.ExchangeTypes {
		t.ExchangeTypes = append(t.ExchangeTypes, exchangeType.Name)
	}
	me, err := client.Whoami(ctx)
	if err != nil {
		return t, err
	}
	t.Manager = topology.Manager{
		Name: me.Name, Tags: me.Tags, IsAdministrator: me.Has(management.TagAdministrator), IsPolicymaker: me.Has(management.TagPolicymaker),
		IsToken: client.Login.IsToken(), Setting: client.Login.Setting(),
	}
	if needed := prepared.NeededPlugins(); len(needed) > 0 {
		listed, err := client.Plugins(ctx, needed)
		if err != nil {
			return t, err
		}
		for _, plugin := range needed {
			if len(listed) > 0 {
				t.Plugins[plugin] = listed.Has(plugin)
			}
		}
	}
	if prepared.UsesDeprecatedFeatures() {
		if t.Permitted, err = readPermittedFeatures(ctx, client); err != nil {
			return t, err
		}
	}
	t.Current, err = readDefinitions(ctx, client, t.Manager, prepared.Vhosts)
	return t, err
}

// readPermittedFeatures asks the broker, because its configuration can permit or deny each deprecated feature.
func readPermittedFeatures(ctx context.Context, client *management.Client) (map[string]bool, error) {
	var features []struct {
		Name, State string
		Phase       string `json:"deprecation_phase"`
	}
	err := client.Get(ctx, "/deprecated-features", &features)
	if err != nil && !management.IsNotFound(err) && !management.IsDenied(err) {
		return nil, err
	}
	permitted := map[string]bool{}
	for _, feature := range features {
		// Older releases give the default alone, not what is configured.
		permitted[feature.Name] = strings.HasPrefix(cmp.Or(feature.State, feature.Phase), "permitted")
	}
	return permitted, nil
}

func readDefinitions(ctx context.Context, client *management.Client, me topology.Manager, vhosts []string) (*definitions.Document, error) {
	data, err := client.CurrentDefinitions(ctx, management.Identity{Name: me.Name, Tags: me.Tags}, vhosts)
	if err != nil {
		return nil, err
	}
	doc, err := definitions.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("parse the broker's export: %w", err)
	}
	// A topology knows the exchanges that every vhost has, but not the exchanges of plugins, such as amq.rabbitmq.event.
	return doc.Filter(func(o definitions.Object) bool {
		return o.Kind != definitions.KindExchange || !definitions.Builtin(o.Name())
	}), nil
}
