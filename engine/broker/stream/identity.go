package stream

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// clusterNames guards against a stream port that is another broker's, as the
// default one may well be on a host that has several.
type clusterNames struct {
	endpoint *broker.Endpoint
	vhost    string

	mu   sync.Mutex
	seen []string
}

// recognize looks for the name at the AMQP port. In a cluster that was never
// named each node gives its own name, so behind a balancer that takes a few tries.
func (n *clusterNames) recognize(ctx context.Context, cluster string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for attempt := 0; !slices.Contains(n.seen, cluster); attempt++ {
		if attempt == balancerAttempts || attempt > 0 && !isNodeName(cluster) {
			return fmt.Errorf("%w: %q answers there, and %q at amqp_url", ErrOtherCluster, cluster, n.seen[0])
		}
		conn, err := n.endpoint.Dial(ctx, n.vhost)
		if err != nil {
			return err
		}
		conn.Close()
		if !slices.Contains(n.seen, conn.Cluster) {
			n.seen = append(n.seen, conn.Cluster)
		}
	}
	return nil
}

// recognizeReplica takes the cluster's word for a node that has only its own name to give.
func (c *Client) recognizeReplica(ctx context.Context, cluster string) error {
	if isNodeName(cluster) {
		return nil
	}
	return c.recognize(ctx, cluster)
}

func isNodeName(cluster string) bool { return strings.Contains(cluster, "@") }
