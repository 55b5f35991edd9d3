package stream

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
)

// clusterNames guards against a stream port that is another broker's, as the
// default one may well be on a host that has several.
type clusterNames struct {
	endpoint *amqp091.Client
	vhost    string

	mu   sync.Mutex
	seen []string
}

// recognize looks for the name at the AMQP port. In a cluster that was never
// named each node gives its own name, and a balancer may send the two ports to
// different nodes: the list of nodes tells then, or else a few more tries.
func (n *clusterNames) recognize(ctx context.Context, cluster string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for attempt := 0; !slices.Contains(n.seen, cluster); attempt++ {
		switch {
		case attempt == 0:
		case !broker.IsNodeName(cluster) || !broker.IsNodeName(n.seen[0]):
			return fmt.Errorf("%w: %q answers there, and %q at amqp_url", ErrOtherCluster, cluster, n.seen[0])
		case attempt == 1 && n.isMember(ctx, cluster):
			n.seen = append(n.seen, cluster)
			return nil
		case attempt == balancerAttempts:
			return fmt.Errorf("%w: %q answers there, and %q at amqp_url; if they are nodes of one cluster, "+
				"give that a cluster_name, or the management user the monitoring tag", ErrOtherCluster, cluster, n.seen[0])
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

// isMember reports whether one of the cluster's nodes would go by the name.
func (n *clusterNames) isMember(ctx context.Context, name string) bool {
	if n.endpoint.Management == nil {
		return false
	}
	nodes, _ := n.endpoint.Management.NodeNames(ctx) // Without them, dialling again decides.
	return broker.HasNodeNamed(nodes, name, n.seen[0])
}

// recognizeReplica takes the cluster's word for a node that has only its own name to give.
func (c *Client) recognizeReplica(ctx context.Context, cluster string) error {
	if broker.IsNodeName(cluster) {
		return nil
	}
	return c.recognize(ctx, cluster)
}
