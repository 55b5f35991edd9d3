package amqp091

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// ErrTwoClusters means that the AMQP port and the management API are not known to be one cluster's.
var ErrTwoClusters = errors.New("point both at the same cluster")

// CheckOneCluster fails if the AMQP port and the management API belong to
// different clusters. It writes nothing. The vhosts are those that the job will
// use, and need not exist. A port that does not answer is left for the job's own
// calls to report.
//
// Names settle only some cases: each node of a cluster that was never named gives
// its own name, and two clusters may have the same name. So the management API is also asked
// whether it knows of a connection that is opened for the purpose.
func (e *Client) CheckOneCluster(ctx context.Context, vhosts ...string) error {
	if e.Management == nil {
		return nil
	}
	overview, err := e.Management.Overview(ctx)
	if err != nil {
		return err
	}
	probe := e.newClusterProbe(ctx, append([]string{e.Vhost}, vhosts...))
	defer probe.close()
	if probe.name == "" {
		return context.Cause(ctx)
	}
	names := fmt.Sprintf("amqp_url leads to cluster %q, and management_url to cluster %q", probe.name, overview.ClusterName)
	byName, err := e.compareNames(ctx, probe.name, overview.ClusterName)
	if err != nil {
		return err
	}
	if byName == different {
		return fmt.Errorf("%s. Check the two URLs, and %w", names, ErrTwoClusters)
	}
	tracked := probe.awaitTracking(ctx)
	if tracked == undecided && (byName == undecided || probe.conn == nil) {
		tracked = e.trackManager(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case tracked == different:
		return fmt.Errorf("%s, which does not know of a connection made to amqp_url. Check the two URLs, and %w", names, ErrTwoClusters)
	case tracked == undecided && byName == undecided:
		return fmt.Errorf("%s. Check the two URLs, and %w. If they lead to two nodes of one cluster, give the cluster a cluster_name, or use one node for both URLs", names, ErrTwoClusters)
	}
	return nil
}

// trackManager connects with the management login, which may see its own connections.
func (e *Client) trackManager(ctx context.Context) clusterMatch {
	if e.Management.Login.IsToken() || e.Management.UsesTLS() && e.TLS == nil {
		return undecided // A token names no user to ask about, and a password must not be sent unencrypted.
	}
	vhosts, _ := e.Management.Vhosts(ctx) // Without them the probe is undecided.
	probe := e.AsManager().newClusterProbe(ctx, vhosts)
	defer probe.close()
	return probe.awaitTracking(ctx)
}

// clusterMatch is what one piece of evidence says of the two addresses.
type clusterMatch int

const (
	undecided clusterMatch = iota
	same
	different
)

func (e *Client) compareNames(ctx context.Context, overAMQP, overHTTP string) (clusterMatch, error) {
	if overAMQP == overHTTP {
		return same, nil
	}
	if !broker.IsNodeName(overAMQP) || !broker.IsNodeName(overHTTP) {
		return different, nil
	}
	nodes, err := e.Management.NodeNames(ctx)
	id, _ := broker.SplitNodeName(overAMQP)
	switch {
	case len(nodes) == 0:
		return undecided, err
	case len(nodes) == 1 || !slices.ContainsFunc(nodes, func(node string) bool { return strings.HasPrefix(node, id+"@") }):
		return different, nil
	case broker.HasNodeNamed(nodes, overAMQP, overHTTP):
		return same, nil
	}
	return undecided, nil // A node may be named after an address or alias of its machine.
}
