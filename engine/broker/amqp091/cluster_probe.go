package amqp091

import (
	"context"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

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
		if conn.Cluster != "" {
			p.name = conn.Cluster
		}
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
