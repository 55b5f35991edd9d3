package stream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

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

// address is what a node advertises.
type address struct {
	host string
	port int
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

// members are the running nodes that have a stream. The leader is zero if there is none.
type members struct {
	leader    address
	followers []address
}

func (m members) all() []address {
	return slices.DeleteFunc(append([]address{m.leader}, m.followers...), func(a address) bool { return a == address{} })
}

func (c *Client) members(ctx context.Context, stream string) (members, error) {
	conn, err := c.dial(ctx, 0)
	if err != nil {
		return members{}, err
	}
	defer conn.close()
	return conn.members(stream)
}

func (c *conn) members(stream string) (members, error) {
	if err := c.send(newRequest(queryMetadata).uint32(1).string(stream)); err != nil {
		return members{}, err
	}
	in, err := c.await(queryMetadata | responseBit)
	if err != nil {
		return members{}, err
	}
	in.Uint32() // The correlation id. This answer has a code for each stream, and none of its own.
	nodes := map[uint16]address{}
	for n := in.Uint32(); n > 0 && !in.Short; n-- {
		reference := in.Uint16()
		nodes[reference] = address{host: readString(&in.Cursor), port: int(in.Uint32())}
	}
	in.Uint32()
	readString(&in.Cursor)
	code, m := in.Uint16(), members{leader: nodes[in.Uint16()]}
	for n := in.Uint32(); n > 0 && !in.Short; n-- {
		m.followers = append(m.followers, nodes[in.Uint16()])
	}
	switch {
	case in.Short:
		return members{}, c.lost(errMalformedFrame)
	case code != codeOK:
		return members{}, refusal(code)
	default:
		return m, nil
	}
}
