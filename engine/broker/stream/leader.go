package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

const (
	// sameNodeAttempts in a row at one node show that the configured address is not a load balancer.
	sameNodeAttempts = 3
	// advertisedTimeout bounds the wait for an address that may mean nothing outside the cluster.
	advertisedTimeout = 3 * time.Second
	// unreachableFor is how long an advertised address that failed is left alone.
	unreachableFor = time.Minute
)

// ErrNoLeader means that the node of a stream's leader cannot be reached, or
// cannot be told from the others.
var ErrNoLeader = errors.New("could not ask the stream's leader")

var errFollower = errors.New("a node that is not the leader answers there. Give each node its own stream.advertised_host")

// Leaders asks streams' leaders how far they go. No other node can tell: each
// answers from its own replica. The zero value is ready for concurrent use.
type Leaders struct {
	// failures keeps one dead address from delaying each of a thousand streams.
	failures sync.Map // address to failure
}

type failure struct {
	at    time.Time
	cause error
}

// Status returns the bounds of the leader's own replica.
func (l *Leaders) Status(ctx context.Context, c *Client, stream string) (Status, error) {
	var answer leaderAnswer
	answered := map[string]bool{}
	for attempt := 0; attempt < balancerAttempts && (attempt < sameNodeAttempts || len(answered) > 1); attempt++ {
		var err error
		if answer, err = c.askIfLeader(ctx, stream); !errors.Is(err, errFollower) {
			return answer.status, err
		}
		answered[answer.node] = true
	}
	atLeader, err := l.askAdvertised(ctx, c, answer.leader, stream)
	if err != nil {
		// The cause's class is dropped, as the stream may still be read where it is.
		return Status{}, fmt.Errorf("%w at %s, the address that it advertises: %s", ErrNoLeader, answer.leader, err.Error())
	}
	return atLeader.status, nil
}

// dialForPublisher dials the configured address, and then the leader's if that runs
// another release. A node asks the leader for a publisher's last number by sending it
// an Erlang function, and a function from another release crashes the leader.
func (c *Client) dialForPublisher(ctx context.Context, stream string, frameMax int) (*conn, error) {
	conn, err := c.dial(ctx, frameMax)
	if err != nil {
		return nil, err
	}
	// Whatever fails here fails the publisher's own request too, unless it is the advertised address.
	if nodes, err := conn.members(stream); err == nil && nodes.leader != (address{}) && conn.node != nodes.leader.String() {
		if leader, err := c.Leaders.askAdvertised(ctx, c, nodes.leader, stream); err == nil && leader.version != conn.version {
			conn.close()
			return c.at(nodes.leader).dial(ctx, frameMax)
		}
	}
	return conn, nil
}

func (l *Leaders) askAdvertised(ctx context.Context, c *Client, leader address, stream string) (leaderAnswer, error) {
	earlier, _ := l.failures.Load(leader)
	if failed, ok := earlier.(failure); ok && time.Since(failed.at) < unreachableFor {
		return leaderAnswer{}, failed.cause
	}
	ctx, cancel := context.WithTimeoutCause(ctx, advertisedTimeout, fmt.Errorf("no answer in %v. Check that this address can be reached from here", advertisedTimeout))
	defer cancel()
	answer, err := c.at(leader).askIfLeader(ctx, stream)
	if err != nil && answer.node == "" {
		l.failures.Store(leader, failure{at: time.Now(), cause: err})
	}
	return answer, err
}

// leaderAnswer is what one node says. The status is set only if the node is the leader.
type leaderAnswer struct {
	node    string
	version broker.Version
	leader  address
	status  Status
}

// askIfLeader fails with errFollower at any node but the leader's.
func (c *Client) askIfLeader(ctx context.Context, stream string) (answer leaderAnswer, err error) {
	conn, err := c.dial(ctx, 0)
	if err != nil {
		return answer, err
	}
	defer conn.close()
	nodes, err := conn.members(stream)
	answer.node, answer.version, answer.leader = conn.node, conn.version, nodes.leader
	switch {
	case err != nil:
	case nodes.leader == address{}:
		err = fmt.Errorf("%w: the broker names no leader. Start the stream's nodes that are down", ErrNoLeader)
	case slices.Contains(nodes.followers, nodes.leader):
		err = fmt.Errorf("%w: several nodes advertise %s. Give each node its own stream.advertised_host", ErrNoLeader, nodes.leader)
	case conn.node != nodes.leader.String():
		err = errFollower
	default:
		answer.status, err = conn.bounds(stream)
	}
	return answer, err
}
