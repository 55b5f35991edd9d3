package amqp091

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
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

const (
	// The broker records a new connection within milliseconds, unless it is overloaded.
	trackingTimeout  = 10 * time.Second
	trackingInterval = 50 * time.Millisecond
	// maxProbedVhosts bounds the refusals that a probe leaves in the broker's log.
	maxProbedVhosts = 4
)

// clusterProbe is an AMQP connection to look for in the management API.
type clusterProbe struct {
	client *Client
	// name is the cluster's name, or empty if the port did not answer.
	name string
	// conn is nil if no vhost was open.
	conn *Conn
	// earlier are the user's connections before conn, unless listErr is set.
	earlier []management.Connection
	listErr error
}

// newClusterProbe connects to the first of the vhosts that is open. The broker
// gives its name before it looks at the login, so that needs no open vhost.
func (e *Client) newClusterProbe(ctx context.Context, vhosts []string) *clusterProbe {
	p := &clusterProbe{client: e}
	p.earlier, p.listErr = p.listConnections(ctx)
	vhosts = slices.Compact(vhosts)
	for _, vhost := range vhosts[:min(len(vhosts), maxProbedVhosts)] {
		conn := &Conn{Client: e, Vhost: vhost}
		err := conn.open(ctx)
		p.name = cmp.Or(conn.Cluster, p.name)
		if err == nil {
			p.conn = conn
		}
		if !IsVhostRefusal(err) {
			break
		}
	}
	return p
}

func (p *clusterProbe) close() {
	if p.conn != nil {
		p.conn.Close()
	}
}

func (p *clusterProbe) listConnections(ctx context.Context) ([]management.Connection, error) {
	if p.client.Username == "" {
		return nil, ErrUnknownUsername
	}
	ctx, cancel := context.WithTimeout(ctx, trackingTimeout)
	defer cancel()
	return p.client.Management.ConnectionsOf(ctx, p.client.Username)
}

// awaitTracking looks for a new connection of the user in the vhost. It cannot go
// by the connection's address, which a balancer or NAT changes.
func (p *clusterProbe) awaitTracking(ctx context.Context) clusterMatch {
	if p.conn == nil || p.listErr != nil {
		return undecided
	}
	isNew := func(c management.Connection) bool { return c.Vhost == p.conn.Vhost && !slices.Contains(p.earlier, c) }
	var found bool
	ended, err := wait.Until(ctx, trackingTimeout, trackingInterval, func() (bool, error) {
		now, err := p.listConnections(ctx)
		found = slices.ContainsFunc(now, isNew)
		return found || p.conn.IsClosed(), err
	})
	if found {
		return same
	}
	// The broker takes the user's name from a certificate or a token, whatever the URL says.
	password := p.client.Password.Reveal()
	if isJWT := strings.HasPrefix(password, "ey") && strings.Count(password, ".") == 2; ended || err != nil || isJWT || p.client.CertificateLogin {
		return undecided
	}
	return different
}
