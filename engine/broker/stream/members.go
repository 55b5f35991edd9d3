package stream

import (
	"context"
	"net"
	"slices"
	"strconv"
)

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
