package stream

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
)

// clusterNames guards against a stream port that belongs to another broker, as
// the default port may on a host that has several brokers.
type clusterNames struct {
	endpoint *amqp091.Client
	vhost    string

	mu   sync.Mutex
	seen []string
}

// recognize looks for the name at the AMQP port. In a cluster that was never
// named each node gives its own name, and a balancer may send the two ports to
// different nodes: the list of nodes then decides, or else a few more dials.
func (n *clusterNames) recognize(ctx context.Context, cluster string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for attempt := 0; !slices.Contains(n.seen, cluster); attempt++ {
		switch {
		case attempt == 0:
		case !broker.IsNodeName(cluster) || !broker.IsNodeName(n.seen[0]):
			return fmt.Errorf("%w: the port leads to cluster %q, and amqp_url to cluster %q. Set stream_port to the right port", ErrOtherCluster, cluster, n.seen[0])
		case attempt == 1 && n.isMember(ctx, cluster):
			n.seen = append(n.seen, cluster)
			return nil
		case attempt == balancerAttempts:
			return fmt.Errorf("%w: the port leads to cluster %q, and amqp_url to cluster %q. Check stream_port. If these are nodes of one cluster, "+
				"give the cluster a cluster_name, or give the management user the monitoring tag", ErrOtherCluster, cluster, n.seen[0])
		}
		conn, err := n.endpoint.Dial(ctx, n.vhost)
		if err != nil {
			return err
		}
		conn.Close()
		if !slices.Contains(n.seen, conn.Cluster) {
			n.seen = slices.Insert(n.seen, 0, conn.Cluster)
		}
	}
	return nil
}

// isMember reports whether one of the cluster's nodes would give that name as the cluster's.
func (n *clusterNames) isMember(ctx context.Context, name string) bool {
	if n.endpoint.Management == nil {
		return false
	}
	nodes, _ := n.endpoint.Management.NodeNames(ctx) // Without them, dialling again decides.
	return broker.HasNodeNamed(nodes, name, n.seen[0])
}

// recognizeReplica accepts a node that gives only its own name, because the cluster advertised that node.
func (c *Client) recognizeReplica(ctx context.Context, cluster string) error {
	if broker.IsNodeName(cluster) {
		return nil
	}
	return c.recognize(ctx, cluster)
}
