package management

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// Overview identifies a cluster.
type Overview struct {
	ClusterName     string `json:"cluster_name"`
	Node            string `json:"node"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ExchangeTypes   []struct {
		Name string `json:"name"`
	} `json:"exchange_types"`
}

// Overview returns the cluster's name, version and exchange types.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	overview, err := getPromptly[Overview](ctx, c, "/overview?disable_stats=true")
	if IsNotFound(err) {
		err = fmt.Errorf("%w. Check the path in management_url, which is the part before /api", err)
	}
	return overview, err
}

// ClusterName returns a name that is the same whichever node answers. A cluster
// that was never named gives the answering node's name, so its first node's name is
// used instead, if the user may list nodes.
func (c *Client) ClusterName(ctx context.Context, overview Overview) (string, error) {
	if id, _, _ := strings.Cut(overview.Node, "@"); !strings.HasPrefix(overview.ClusterName, id+"@") {
		return overview.ClusterName, nil
	}
	nodes, err := c.NodeNames(ctx)
	if len(nodes) <= 1 {
		return overview.ClusterName, err
	}
	return nodes[0], nil
}

// FirstNode returns the alphabetically first name among the nodes, running or not, or "" if
// the user may not list them.
func (c *Client) FirstNode(ctx context.Context) (string, error) {
	nodes, err := c.NodeNames(ctx)
	return cmp.Or(nodes...), err
}

// NodeNames returns the sorted nodes, running or not; none if the user may not list them.
func (c *Client) NodeNames(ctx context.Context) ([]string, error) {
	var nodes entries
	if err := c.Get(ctx, "/nodes?disable_stats=true&columns=name", &nodes); err != nil && !IsDenied(err) {
		return nil, err
	}
	return nodes.distinct("name"), nil
}

// ClusterID returns the id that the cluster gave itself when it was formed, or
// "" if the user may not read it.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	parameter, err := getPromptly[entry](ctx, c, Path("global-parameters", "internal_cluster_id"))
	if IsDenied(err) || IsNotFound(err) {
		return "", nil
	}
	return parameter.text("value"), err
}

// Vhosts returns the sorted names of the virtual hosts that the user can see.
func (c *Client) Vhosts(ctx context.Context) ([]string, error) {
	vhosts, err := get[entries](ctx, c, "/vhosts?disable_stats=true&columns=name")
	if err != nil {
		return nil, err
	}
	return vhosts.distinct("name"), nil
}

// ServesMQTT reports whether the node that answers listens for MQTT in any form.
// It asks a health check, because the list of listeners needs the monitoring tag.
func (c *Client) ServesMQTT(ctx context.Context) (bool, error) {
	// The check names every protocol that is served when it fails, as it does for this one.
	var answer struct{ Protocols []string }
	err := c.getHealth(ctx, Path("health", "checks", "protocol-listener", "none"), &answer)
	return slices.ContainsFunc(answer.Protocols, func(protocol string) bool { return strings.Contains(protocol, "mqtt") }), err
}
