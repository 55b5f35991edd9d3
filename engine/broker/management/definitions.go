package management

import (
	"context"
	"encoding/json"
)

// The tags that decide which definitions a user may read and write.
const (
	TagAdministrator = "administrator"
	TagPolicymaker   = "policymaker"
)

// CurrentDefinitions returns all that an import into the given vhosts could
// meet, as far as the user may read it: also every user, global parameter, exclusive
// queue and exchange of the broker's own. A vhost that is missing or closed to the user is left out.
func (c *Client) CurrentDefinitions(ctx context.Context, me Identity, vhosts []string) ([]byte, error) {
	s, err := c.listAll(ctx, append(taggedListings(me), vhostListing))
	if err != nil {
		return nil, err
	}
	contents, answered, err := c.listEachVhost(ctx, s["vhosts"].where("name", vhosts).texts("name"), openListings(me))
	if err != nil {
		return nil, err
	}
	s.keepVhosts(answered)
	s.add(contents)
	header, err := c.versionHeader(ctx)
	if err != nil {
		return nil, err
	}
	return s.encode(header)
}

// Policies returns a vhost's policies and operator policies, in the form of an
// export. Any user of the vhost may read them.
func (c *Client) Policies(ctx context.Context, vhost string) ([]byte, error) {
	s, err := c.listAll(ctx, inVhost(vhost, policyListing, operatorPolicyListing))
	if err != nil {
		return nil, err
	}
	return s.encode(nil)
}

// versionHeader returns the keys of an export that say how to read its hashes and policies.
func (c *Client) versionHeader(ctx context.Context) (entry, error) {
	overview, err := c.Overview(ctx)
	if err != nil {
		return nil, err
	}
	version, err := json.Marshal(overview.RabbitMQVersion)
	return entry{"rabbit_version": version, "rabbitmq_version": version}, err
}
