package provider

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

type definitionsQuery struct {
	reference
	queryTimeouts

	Selection config.DefinitionsSelection `json:"definitions_selection" doc:"The part of the topology to return, chosen as a restore would. Defaults to all."`
}

type definitionsResults struct {
	identity

	JSON        string                   `json:"json"        doc:"The definitions in the form that the broker imports. Users are left out, and so are parameters that may hold a secret."`
	Vhosts      []string                 `json:"vhosts"      doc:"The virtual hosts."`
	Users       []definitions.User       `json:"users"       doc:"The users, without their password hashes."`
	Permissions []definitions.Permission `json:"permissions" doc:"What each user may do in each virtual host."`
	Exchanges   []exchange               `json:"exchanges"   doc:"The exchanges."`
	Queues      []queue                  `json:"queues"      doc:"The queues and streams."`
	Bindings    []bindingDefinition      `json:"bindings"    doc:"The bindings."`
	Policies    []policy                 `json:"policies"    doc:"The policies and operator policies."`
}

// queue is also the part of an exchange that the two have in common.
type queue struct {
	Vhost         string `json:"vhost" doc:"Its virtual host."`
	Name          string `json:"name" doc:"Its name."`
	Type          string `json:"type" doc:"Its type, such as quorum for a queue or topic for an exchange."`
	Durable       bool   `json:"durable" doc:"Whether it survives a restart of the broker."`
	AutoDelete    bool   `json:"auto_delete" doc:"Whether the broker deletes it once it is no longer used."`
	ArgumentsJSON string `json:"arguments_json" doc:"Its arguments, as a JSON object."`
}

type exchange struct {
	queue

	Internal bool `json:"internal" doc:"Whether only other exchanges may publish to it."`
}

type bindingDefinition struct {
	Vhost           string `json:"vhost" doc:"The binding's virtual host."`
	Source          string `json:"source" doc:"The exchange that the messages come from."`
	Destination     string `json:"destination" doc:"The queue or exchange that they go to."`
	DestinationType string `json:"destination_type" doc:"queue or exchange."`
	RoutingKey      string `json:"routing_key" doc:"The binding's key or pattern."`
	ArgumentsJSON   string `json:"arguments_json" doc:"The binding's arguments, as a JSON object."`
}

type policy struct {
	Vhost          string `json:"vhost" doc:"The policy's virtual host."`
	Name           string `json:"name" doc:"The policy's name."`
	Pattern        string `json:"pattern" doc:"The regular expression for the names that it applies to."`
	ApplyTo        string `json:"apply_to" doc:"The kind of object that it applies to, such as queues or all."`
	Priority       int64  `json:"priority" doc:"Of the policies that match, the one with the highest priority applies."`
	Operator       bool   `json:"operator" doc:"Whether it is an operator policy."`
	DefinitionJSON string `json:"definition_json" doc:"What it sets, as a JSON object."`
}

const definitionsDescription = "The topology in a backup, as objects and as JSON, for use by other providers. " +
	"It holds no password hashes and no shovel or federation URIs."

func readDefinitions(ctx context.Context, c *client, q definitionsQuery) (definitionsResults, error) {
	job := q.job(c.settings.job())
	job.Restore.DefinitionsSelection = q.Selection
	found, err := call(ctx, c, remote.Definitions, job)
	if err != nil {
		return definitionsResults{}, err
	}
	return newDefinitionsResults(found), nil
}

func newDefinitionsResults(found *engine.Topology) definitionsResults {
	view := found.View
	return definitionsResults{
		identity:    identify(found.BackupID, found.Checksum),
		JSON:        found.JSON,
		Vhosts:      each(view.Vhosts, func(v definitions.Vhost) string { return v.Name }),
		Users:       view.Users,
		Permissions: view.Permissions,
		Exchanges: each(view.Exchanges, func(x definitions.Exchange) exchange {
			return exchange{Internal: x.Internal, queue: queue{
				Vhost: x.Vhost, Name: x.Name, Type: x.Type,
				Durable: x.Durable, AutoDelete: x.AutoDelete, ArgumentsJSON: x.Arguments.JSON(),
			}}
		}),
		Queues: each(view.Queues, func(q definitions.Queue) queue {
			return queue{
				Vhost: q.Vhost, Name: q.Name, Type: string(q.Type),
				Durable: q.Durable, AutoDelete: q.AutoDelete, ArgumentsJSON: q.Arguments.JSON(),
			}
		}),
		Bindings: each(view.Bindings, func(b definitions.Binding) bindingDefinition {
			return bindingDefinition{
				Vhost: b.Vhost, Source: b.Source, Destination: b.Destination, DestinationType: string(b.DestinationType),
				RoutingKey: b.RoutingKey, ArgumentsJSON: b.Arguments.JSON(),
			}
		}),
		Policies: each(view.Policies, func(p definitions.Policy) policy {
			return policy{
				Vhost: p.Vhost, Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo,
				Priority: p.Priority, Operator: p.Operator, DefinitionJSON: p.Definition.JSON(),
			}
		}),
	}
}
