package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// A queue this shallow is read before its metrics would have arrived.
	shallowDepth = 100
	// Metrics are hints, not worth a longer wait.
	statsTimeout = 10 * time.Second
)

// survey is what is known about a queue just before it is read.
type survey struct {
	queue   queue
	reader  broker.Queue
	version broker.Version
	state   broker.QueueState
	stats   management.QueueStats
	forced  bool
	// recorded is the ledger's entry, and wear that entry brought up to date.
	recorded, wear wear
	// noRescue is why a message known to be on its last delivery could not be published back.
	noRescue error
}

// survey looks at a classic or quorum queue without taking a message.
func (s *source) survey(ctx context.Context, conn *broker.Conn, q queue) (v survey, err error) {
	v = survey{
		queue: q, reader: q.rules.Reader(conn.Version), version: conn.Version,
		forced: config.MatchAny(s.job.Backup.ForceQueues, q.Name),
	}
	if q.homeIsDown() {
		return v, fmt.Errorf("it is %w: node %s is down", broker.ErrUnavailable, q.Node)
	}
	if v.reader.Limited {
		if v.recorded, err = s.ledger.load(ctx, q); err != nil {
			return v, err
		}
	}
	if v.state, err = conn.Depth(ctx, q.Name); err == nil && v.mayHideMessages() {
		v.state, err = s.depthUnderLeader(ctx, conn, q)
	}
	if err != nil {
		return v, err
	}
	if v.state.Ready < s.job.Source.Queues.MinMessages {
		return v, errTooShallow
	}
	if v.state.Ready > shallowDepth || v.state.Consumers > 0 || v.recorded.Returns > 0 || v.reader.DelayedRetry != "" {
		v.stats = s.statsOf(ctx, q)
	}
	v.wear = v.recorded.updated(v)
	if v.state.Ready > 0 && v.expectsLastDelivery() {
		err = conn.CheckRescue(ctx)
		if errors.Is(err, broker.ErrDenied) || errors.Is(err, broker.ErrBlocked) {
			v.noRescue, err = err, nil
		}
	}
	return v, err
}

// mayHideMessages reports whether an empty answer needs proof: a quorum queue
// with no leader gives the same one.
func (v survey) mayHideMessages() bool {
	return v.queue.Type == config.Quorum && v.state == broker.QueueState{}
}

// depthUnderLeader asks again once a leader is known to be up. A false zero
// would pass for an empty queue, and for worn messages having gone.
func (s *source) depthUnderLeader(ctx context.Context, conn *broker.Conn, q queue) (broker.QueueState, error) {
	// Other failures, such as a name that no URL can carry, leave the proof to the read.
	switch leaderless, err := s.endpoint.Management.Leaderless(ctx, q.Vhost, q.Name); {
	case errors.Is(err, management.ErrUnreachable):
		return broker.QueueState{}, err
	case leaderless:
		return broker.QueueState{}, fmt.Errorf("it is %w: it has no leader", broker.ErrUnavailable)
	default:
		return conn.Depth(ctx, q.Name)
	}
}

// statsOf returns none if the broker has trouble with them: every rule works without.
func (s *source) statsOf(ctx context.Context, q queue) management.QueueStats {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	stats, err := s.endpoint.Management.QueueStats(ctx, q.Vhost, q.Name)
	if err != nil {
		q.events.Log().Debug("going without the queue's metrics", "cause", err)
		return management.QueueStats{}
	}
	return stats
}

// heldByAnotherBackup finds a reader that the lock did not keep out: one that
// may not take it, or one that is dead while its connection is not. The metrics
// lag, so they count only if they agree with the queue.
func (v survey) heldByAnotherBackup() bool {
	if v.state.Consumers < len(v.stats.Consumers) {
		return false
	}
	for _, consumer := range v.stats.Consumers {
		if strings.HasPrefix(consumer.Tag, broker.ConsumerTagPrefix) && consumer.Status != "suspected_down" {
			return true
		}
	}
	return false
}

// memoryCost estimates what the read adds to the broker's memory. A measured
// cost per message, from a read that ran over, raises the estimate.
func (v survey) memoryCost(measured int64) int64 {
	return max(v.state.Ready*measured, v.version.HoldCost(v.reader, v.state.Ready, v.stats.MeanSize()))
}

// unknownAcks stands for a count that there are no metrics to give.
const unknownAcks = -1

// acks is how many of the queue's messages have ever been acknowledged.
func (v survey) acks() int64 {
	if v.stats.Messages == nil {
		return unknownAcks
	}
	return v.stats.Traffic.Acks
}

// unseen is how many messages the application holds, or has put off. The figure
// lags, and may still count an earlier backup's, so it must fit what is known now.
func (v survey) unseen() int64 {
	if v.state.Consumers > 0 || v.stats.Ready == v.state.Ready {
		return v.stats.Unacknowledged + v.stats.Delayed
	}
	return v.stats.Delayed
}
