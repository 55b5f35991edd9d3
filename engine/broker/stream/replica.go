package stream

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// A balancer that picks at random among three nodes misses the only replica
// this many times in a row once in three thousand. Callers retry on top of that.
const balancerAttempts = 20

// subscribeAtReplica finds a node that has the stream, because no other node delivers it.
// The configured address may be a load balancer's, so it is dialled many times
// before any address that a node advertises.
func (c *Client) subscribeAtReplica(ctx context.Context, wanted subscription) (*conn, error) {
	tried := map[string]bool{}
	for range balancerAttempts {
		conn, node, err := c.subscribe(ctx, wanted)
		if !errors.Is(err, refusal(codeNotAvailable)) {
			return conn, err
		}
		tried[node] = true
	}

	nodes, err := c.members(ctx, wanted.stream)
	if err != nil {
		return nil, err
	}
	failure := error(refusal(codeNotAvailable))
	for _, node := range nodes.all() {
		if tried[node.String()] {
			continue
		}
		replica := c.at(node)
		conn, _, err := replica.subscribe(ctx, wanted)
		if err == nil {
			c.log.Info("the configured address leads to no replica of the stream; reading where one is advertised",
				"configured", c.Address(), "replica", replica.Address())
			return conn, nil
		}
		failure = fmt.Errorf("%w: %s leads to no node with a replica, and the address that such a node advertises failed: %w", broker.ErrNoReplica, c.Address(), err)
	}
	return nil, failure
}

func (c *Client) subscribe(ctx context.Context, wanted subscription) (_ *conn, node string, _ error) {
	conn, err := c.dial(ctx, 0)
	if err != nil {
		return nil, "", err
	}
	if err := conn.subscribe(wanted); err != nil {
		conn.close()
		return nil, conn.node, err
	}
	return conn, conn.node, nil
}

// at returns a client of the node that advertises the address.
func (c *Client) at(node address) *Client {
	endpoint := c.endpoint
	endpoint.Host, endpoint.StreamPort = node.host, node.port
	if endpoint.TLS != nil {
		endpoint.TLS = endpoint.TLS.Clone()
		endpoint.TLS.ServerName = node.host
	}
	return &Client{Leaders: c.Leaders, endpoint: endpoint, vhost: c.vhost, log: c.log, recognize: c.recognizeReplica}
}
