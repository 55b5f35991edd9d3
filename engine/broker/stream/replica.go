package stream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// A balancer that picks at random among three nodes misses the only replica
// this many times in a row once in three thousand. Callers retry on top of that.
const balancerAttempts = 20

// subscribeAtReplica finds a node that has the stream, as no other delivers it.
// The configured address may be a load balancer's, so it is dialled many times
// before any that a node advertises.
func (c *Client) subscribeAtReplica(ctx context.Context, wanted subscription) (*conn, error) {
	tried := map[string]bool{}
	for range balancerAttempts {
		conn, node, err := c.subscribe(ctx, wanted)
		if !errors.Is(err, refusal(codeNotAvailable)) {
			return conn, err
		}
		tried[node] = true
	}

	replicas, err := c.replicas(ctx, wanted.stream)
	if err != nil {
		return nil, err
	}
	failure := error(refusal(codeNotAvailable))
	for _, replica := range replicas {
		if tried[replica.Address()] {
			continue
		}
		conn, _, err := replica.subscribe(ctx, wanted)
		if err == nil {
			c.log.Info("the configured address leads to no replica of the stream; reading where one is advertised",
				"configured", c.Address(), "replica", replica.Address())
			return conn, nil
		}
		failure = fmt.Errorf("%w: %s leads to none, and a node that has one failed: %w", broker.ErrNoReplica, c.Address(), err)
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

// replicas returns a client for each address that the stream's nodes advertise.
func (c *Client) replicas(ctx context.Context, stream string) ([]*Client, error) {
	metadata, err := ask(ctx, c, func(_ context.Context, env *official.Environment) (*official.StreamMetadata, error) {
		return env.StreamMetaData(stream)
	})
	if err != nil {
		return nil, err
	}
	var clients []*Client
	for _, node := range append([]*official.Broker{metadata.Leader}, metadata.Replicas...) {
		if node == nil {
			continue
		}
		endpoint := *c.endpoint
		endpoint.Host = node.Host
		if endpoint.StreamPort, err = strconv.Atoi(node.Port); err != nil {
			return nil, fmt.Errorf("a node advertises %q: %w", net.JoinHostPort(node.Host, node.Port), err)
		}
		if endpoint.TLS != nil {
			endpoint.TLS = endpoint.TLS.Clone()
			endpoint.TLS.ServerName = node.Host
		}
		clients = append(clients, &Client{endpoint: &endpoint, vhost: c.vhost, log: c.log, recognize: c.recognizeReplica})
	}
	return clients, nil
}
