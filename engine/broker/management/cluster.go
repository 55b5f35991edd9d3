package management

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	var overview Overview
	err := c.getPromptly(ctx, "/overview?disable_stats=true", &overview)
	return overview, err
}

// ClusterName returns a name that is the same whichever node answers. A cluster
// that was never named goes by the answering node's name; its first node's is
// used instead, where the user may list nodes.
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

// FirstNode returns the least name among the nodes, running or not, or "" if
// the user may not list them.
func (c *Client) FirstNode(ctx context.Context) (string, error) {
	nodes, err := c.NodeNames(ctx)
	if len(nodes) == 0 {
		return "", err
	}
	return nodes[0], nil
}

// NodeNames returns the sorted nodes, running or not; none if the user may not list them.
func (c *Client) NodeNames(ctx context.Context) ([]string, error) {
	var nodes entries
	if err := c.getPatiently(ctx, "/nodes?disable_stats=true&columns=name", &nodes); err != nil && !IsDenied(err) {
		return nil, err
	}
	return slices.Sorted(slices.Values(nodes.texts("name"))), nil
}

// ClusterID returns the id that the cluster gave itself when it was formed, or
// "" if the user may not read it.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	var parameter entry
	err := c.getPromptly(ctx, Path("global-parameters", "internal_cluster_id"), &parameter)
	if IsDenied(err) || IsNotFound(err) {
		return "", nil
	}
	return parameter.text("value"), err
}

// RefusesTransientQueues reports whether only exclusive queues may be
// transient, as is the default from 4.3.
func (c *Client) RefusesTransientQueues(ctx context.Context) (bool, error) {
	var features entries
	if err := c.getPatiently(ctx, "/deprecated-features", &features); err != nil && !IsNotFound(err) && !IsDenied(err) {
		return false, err
	}
	return slices.ContainsFunc(features, func(feature entry) bool {
		// Older releases give the default alone, not what is configured.
		state := cmp.Or(feature.text("state"), feature.text("deprecation_phase"))
		return feature.text("name") == "transient_nonexcl_queues" && !strings.HasPrefix(state, "permitted")
	}), nil
}

// Identity is a user and their tags.
type Identity struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

// Has reports whether the user has the tag.
func (i Identity) Has(tag string) bool { return slices.Contains(i.Tags, tag) }

// Whoami returns the user that the client calls as.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	var identity Identity
	err := c.getPromptly(ctx, "/whoami", &identity)
	return identity, err
}

// Vhosts returns the sorted names of the virtual hosts that the user can see.
func (c *Client) Vhosts(ctx context.Context) ([]string, error) {
	var vhosts []struct{ Name string }
	if err := c.getPatiently(ctx, "/vhosts?disable_stats=true&columns=name", &vhosts); err != nil {
		return nil, err
	}
	names := make([]string, len(vhosts))
	for i, vhost := range vhosts {
		names[i] = vhost.Name
	}
	slices.Sort(names)
	return names, nil
}

// ErrNoMemoryFigures means that the broker does not report its memory limit.
var ErrNoMemoryFigures = errors.New("the broker's management metrics are off")

// NodeMemory is a node's memory use against the limit at which it raises an alarm.
type NodeMemory struct {
	Node        string
	Used, Limit int64
}

// Usable is how much a read may fill. It stops short of the alarm, which blocks
// every publisher in the cluster.
func (m NodeMemory) Usable() int64 { return m.Limit / 10 * 9 }

// Headroom is how much of that is free.
func (m NodeMemory) Headroom() int64 { return m.Usable() - m.Used }

// Fullest returns the node with the least headroom, of at least one.
func Fullest(nodes []NodeMemory) NodeMemory {
	return slices.MinFunc(nodes, func(a, b NodeMemory) int { return cmp.Compare(a.Headroom(), b.Headroom()) })
}

// Memory measures every running node. It needs the monitoring tag.
func (c *Client) Memory(ctx context.Context) ([]NodeMemory, error) {
	var nodes []struct {
		Name    string `json:"name"`
		Running bool   `json:"running"`
		Limit   int64  `json:"mem_limit"`
	}
	if err := c.Get(ctx, "/nodes?columns=name,running,mem_limit", &nodes); err != nil {
		return nil, err
	}
	var measured []NodeMemory
	for _, node := range nodes {
		if !node.Running {
			continue
		}
		if node.Limit == 0 {
			return nil, ErrNoMemoryFigures
		}
		used, err := c.memoryUsed(ctx, node.Name)
		if err != nil {
			return nil, fmt.Errorf("measure node %s: %w", node.Name, err)
		}
		measured = append(measured, NodeMemory{Node: node.Name, Used: used, Limit: node.Limit})
	}
	return measured, nil
}

// memoryUsed asks the node itself: the figure in the node list is seconds old.
func (c *Client) memoryUsed(ctx context.Context, node string) (int64, error) {
	var answer struct {
		Memory struct {
			Strategy string
			Total    map[string]int64
		}
	}
	if err := c.Get(ctx, Path("nodes", node, "memory"), &answer); err != nil {
		return 0, err
	}
	if used, ok := answer.Memory.Total[answer.Memory.Strategy]; ok {
		return used, nil
	}
	return answer.Memory.Total["erlang"], nil
}

// UserLimits returns a user's "max-connections" and "max-channels", where set.
func (c *Client) UserLimits(ctx context.Context, user string) (map[string]int, error) {
	var listed []struct{ Value map[string]int }
	if err := c.Get(ctx, Path("user-limits", user), &listed); err != nil || len(listed) == 0 {
		return nil, err
	}
	limits := listed[0].Value
	maps.DeleteFunc(limits, func(_ string, most int) bool { return most < 0 })
	return limits, nil
}
