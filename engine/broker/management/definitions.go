package management

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// The tags that decide which definitions a user may read and write.
const (
	TagAdministrator = "administrator"
	TagPolicymaker   = "policymaker"
)

// ExportDefinitions returns the definitions of the given vhosts, or of all, in
// the form of the broker's own export. That export is for administrators, so
// for anyone else they are put together from the listings that the user may
// read, and the notes say what is missing.
//
// An export of some vhosts has no global parameters, and only the users with
// permissions in them.
func (c *Client) ExportDefinitions(ctx context.Context, vhosts []string) (definitions []byte, notes []string, err error) {
	me, err := c.Whoami(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(vhosts) == 0 && me.Has(TagAdministrator) {
		var export json.RawMessage
		err := c.Get(ctx, "/definitions", &export)
		return export, nil, err
	}

	visible, err := c.list(ctx, vhostListing)
	if err != nil {
		return nil, nil, err
	}
	names := visible.texts("name")
	for _, vhost := range vhosts {
		if !slices.Contains(names, vhost) {
			return nil, nil, fmt.Errorf("export definitions: found no vhost %q; %s", vhost,
				config.Suggest(vhost, names, fmt.Sprintf("correct the name, or give user %q permissions on it", me.Name)))
		}
	}
	if len(vhosts) > 0 {
		visible = visible.where("name", vhosts)
	}
	s, denied, err := c.assemble(ctx, me, visible)
	if err != nil {
		return nil, nil, err
	}
	for _, vhost := range denied {
		note := fmt.Sprintf("user %q has no permissions on vhost %q, so its definitions cannot be exported; grant some", me.Name, vhost)
		if len(vhosts) > 0 {
			return nil, nil, errors.New(note)
		}
		notes = append(notes, note)
	}
	s.trimToExport()
	definitions, err = c.encode(ctx, s)
	return definitions, append(notes, unreadable(me)...), err
}

// CurrentDefinitions returns all that an import into the given vhosts could
// meet, as far as the user may read it: also every user, global parameter and
// exclusive queue. A vhost that is missing or closed to the user is left out.
func (c *Client) CurrentDefinitions(ctx context.Context, me Identity, vhosts []string) ([]byte, error) {
	visible, err := c.list(ctx, vhostListing)
	if err != nil {
		return nil, err
	}
	s, _, err := c.assemble(ctx, me, visible.where("name", vhosts))
	if err != nil {
		return nil, err
	}
	return c.encode(ctx, s)
}

// Policies returns a vhost's policies and operator policies, in the form of an
// export. Any user of the vhost may read them.
func (c *Client) Policies(ctx context.Context, vhost string) ([]byte, error) {
	s, err := c.listAll(ctx, []listing{policyListing(vhost), operatorPolicyListing(vhost)})
	if err != nil {
		return nil, err
	}
	return json.Marshal(s.lists())
}

func unreadable(me Identity) []string {
	if me.Has(TagAdministrator) {
		return nil
	}
	missing := "users, permissions, shovels or federation"
	if me.Has(TagPolicymaker) {
		missing = "users or permissions"
	}
	return []string{fmt.Sprintf("the definitions hold no %s: user %q needs the administrator tag to export them all", missing, me.Name)}
}

// encode adds the version, which says how to read hashes and policies.
func (c *Client) encode(ctx context.Context, s sections) ([]byte, error) {
	overview, err := c.Overview(ctx)
	if err != nil {
		return nil, err
	}
	export := s.lists()
	export["rabbit_version"], export["rabbitmq_version"] = overview.RabbitMQVersion, overview.RabbitMQVersion
	return json.Marshal(export)
}

// lists returns the sections with an empty list, not null, where there is nothing.
func (s sections) lists() map[string]any {
	lists := map[string]any{}
	for name, list := range s {
		lists[name] = append(entries{}, list...)
	}
	return lists
}

// Applications returns the Erlang applications, plugins included, that run on
// some node. It is empty where metrics are off, and needs the monitoring tag.
func (c *Client) Applications(ctx context.Context) ([]string, error) {
	var nodes []struct{ Applications entries }
	if err := c.Get(ctx, "/nodes?columns=applications", &nodes); err != nil {
		return nil, err
	}
	var names []string
	for _, node := range nodes {
		names = append(names, node.Applications.texts("name")...)
	}
	return names, nil
}
