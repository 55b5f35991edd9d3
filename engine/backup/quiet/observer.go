package quiet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	maxPeers = 3
	// statisticsTimeout allows for a collector that sweeps every two minutes.
	statisticsTimeout = 150 * time.Second
	statisticsPoll    = 250 * time.Millisecond
	// sweepInterval is how often each node collects its counters by default, and a quorum queue counts its messages.
	sweepInterval = management.QuorumTick + 500*time.Millisecond
)

// sample is a queue at one moment.
type sample struct {
	ready, unacknowledged int64
	consumers             int
	peers                 []management.Peer
	traffic               management.Traffic
}

// usage describes who is using the queue, or returns "".
func (s sample) usage() string {
	var usage string
	switch consumers, held := terminal.Count(s.consumers, "consumer"), terminal.Count(s.unacknowledged, "unacknowledged message"); {
	case s.consumers > 0 && s.unacknowledged > 0:
		usage = fmt.Sprintf("has %s and %s", consumers, held)
	case s.consumers > 0:
		usage = "has " + consumers
	case s.unacknowledged > 0:
		return "has " + held
	default:
		return ""
	}
	if named := slices.DeleteFunc(slices.Clone(s.peers), func(p management.Peer) bool { return p.Connection == "" }); len(named) > 0 {
		usage += ", on connection " + config.FirstFew(slices.Compact(named), maxPeers)
	}
	return usage
}

// observer reads the state of queues, and takes no message.
type observer struct {
	broker      *discover.Broker
	workers     int
	hasCounters bool
	// isSettled means that the statistics have caught up, so that they can be believed.
	isSettled bool
}

// vhostState is what the management API lists of a vhost's queues, by their names.
type vhostState struct {
	totals    map[string]management.QueueTotals
	consumers map[string][]management.Peer
	traffic   map[string]management.Traffic
}

// look returns a sample of each queue that exists, by its key.
func (o observer) look(ctx context.Context, queues []discover.Queue) (map[string]sample, error) {
	var mu sync.Mutex
	samples, vhosts := map[string]sample{}, map[string]func() (vhostState, error){}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(o.workers)
	for _, q := range queues {
		if vhosts[q.Vhost] == nil {
			vhosts[q.Vhost] = sync.OnceValues(func() (vhostState, error) { return o.list(ctx, q.Vhost) })
		}
		listed := vhosts[q.Vhost]
		group.Go(func() error {
			vhost, err := listed()
			if err != nil {
				return fmt.Errorf("vhost %q: %w", q.Vhost, err)
			}
			s, err := o.sample(ctx, q, vhost)
			if errors.Is(err, broker.ErrNotFound) {
				return nil
			} else if err != nil {
				return fmt.Errorf("queue %q in vhost %q: %w", q.Name, q.Vhost, err)
			}
			mu.Lock()
			defer mu.Unlock()
			samples[q.Key()] = s
			return nil
		})
	}
	return samples, group.Wait()
}

func (o observer) list(ctx context.Context, vhost string) (state vhostState, err error) {
	state.totals, err = o.broker.Catalog.TotalsSince(ctx, vhost, time.Now())
	if err == nil && o.hasCounters {
		state.consumers, err = o.broker.Client.Management.Consumers(ctx, vhost)
	}
	if err == nil && o.hasCounters && o.isSettled {
		state.traffic, err = o.broker.Client.Management.Traffic(ctx, vhost)
	}
	return state, err
}

func (o observer) sample(ctx context.Context, q discover.Queue, vhost vhostState) (s sample, err error) {
	if q.NodeIsDown() {
		return s, fmt.Errorf("its node %s is down. Start the node, or leave the queue out", q.Node)
	}
	var state broker.QueueState
	err = o.broker.Pool.Use(ctx, q.Vhost, func(conn *amqp091.Conn) (err error) {
		state, err = conn.Depth(ctx, q.Name)
		return err
	})
	s = sample{ready: state.Ready, consumers: state.Consumers, peers: vhost.consumers[q.Name], traffic: vhost.traffic[q.Name]}
	if q.IsStream() {
		// Only the statistics know a stream's readers, and they list one for a while after it has gone.
		if o.isSettled {
			s.consumers = len(s.peers)
		}
		return s, err
	}
	totals := vhost.totals[q.Name]
	if err == nil && totals.Messages == nil && o.isSettled {
		totals, err = o.broker.Catalog.TotalsOf(ctx, q.Vhost, q.Name)
	}
	// A quorum queue's totals may be from before a consumer left, which returned its messages.
	if q.Type == config.Classic || o.isSettled || state.Consumers > 0 {
		s.unacknowledged = totals.Unacknowledged
	}
	return s, err
}

// describePublishers is only a hint, so a failure leaves a vhost out. The broker does not tell which queue a connection fed.
func (o observer) describePublishers(ctx context.Context, vhosts []string) (sentences []string) {
	for _, vhost := range vhosts[:min(len(vhosts), maxPeers)] {
		if peers, _ := o.broker.Client.Management.Publishers(ctx, vhost); len(peers) > 0 {
			sentences = append(sentences, fmt.Sprintf("These connections have published in vhost %q: %s", vhost, config.FirstFew(peers, maxPeers)))
		}
	}
	return sentences
}

// awaitStatistics returns once the statistics have all that clients did before the call. The collector may be set to
// sweep rarely, or be behind, so one request is made on a new queue, and its count is the sign.
func (o observer) awaitStatistics(ctx context.Context, queues []discover.Queue) error {
	settledAt := time.Now()
	// A classic queue gives its counts when asked. Any other counts its messages at each tick.
	if slices.ContainsFunc(queues, func(q discover.Queue) bool { return q.Type != config.Classic }) {
		settledAt = settledAt.Add(sweepInterval)
	}
	if o.hasCounters {
		if err := o.awaitReport(ctx, queues[0].Vhost); err != nil {
			return err
		}
		if nodes, _ := o.broker.Client.Management.Memory(ctx); len(nodes) != 1 { // A user who may not list the nodes must assume several.
			settledAt = time.Now().Add(sweepInterval)
		}
	}
	return wait.For(ctx, time.Until(settledAt))
}

func (o observer) awaitReport(ctx context.Context, vhost string) error {
	conn, err := o.broker.Client.Dial(ctx, vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	queue := broker.OwnPrefix + "quiet." + rand.Text()
	if err := askForNothing(ctx, conn, queue); err != nil {
		return fmt.Errorf("%w. The user needs configure and read permission on queues that start with %q in vhost %q", err, broker.OwnPrefix, vhost)
	}
	reported, err := wait.Until(ctx, statisticsTimeout, statisticsPoll, func() (bool, error) {
		traffic, err := o.broker.Client.Management.TrafficOf(ctx, vhost, queue)
		if management.IsNotFound(err) {
			err = nil // The node that answers may not know the queue yet.
		}
		return traffic.EmptyGets > 0, err
	})
	if err == nil && !reported {
		err = fmt.Errorf("the broker's statistics did not catch up in %v. Check that its metrics collector is running, and that its nodes are not overloaded", statisticsTimeout)
	}
	return err
}

// askForNothing makes a basic.get on a new queue, which ends with the connection.
func askForNothing(ctx context.Context, conn *amqp091.Conn, queue string) error {
	if err := conn.Own(ctx, queue, nil); err != nil {
		return err
	}
	ch, err := conn.OpenChannel(ctx, amqp091.Listener{OnGetEmpty: func() {}})
	if err == nil {
		err = ch.Get(ctx, queue, 1)
	}
	if err != nil {
		return err
	}
	return ch.Sync(ctx)
}
