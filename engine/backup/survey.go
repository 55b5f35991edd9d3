package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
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
	safety.Facts

	stats management.QueueStats
	// held is how many of a classic queue's messages other clients have.
	held int64
	// recorded is the ledger's entry, from which Usage is brought up to date.
	recorded safety.Usage
}

// survey gathers the facts about a classic or quorum queue, without taking a message.
func (s *source) survey(ctx context.Context, conn *amqp091.Conn, q queue, in access) (v survey, err error) {
	v.Facts = safety.Facts{
		Version: conn.Version, Queue: q.rules.Reader(conn.Version), NoLock: in.noLock,
		Strategy: s.job.Backup.RequeueStrategy, Forced: config.MatchAny(s.job.Backup.ForceQueues, q.Name),
	}
	v.Queue.LimitDoubt = q.rulesDoubt
	if q.homeIsDown() {
		return v, fmt.Errorf("it is %w: node %s is down", broker.ErrUnavailable, q.Node)
	}
	if v.State, v.held, err = s.count(ctx, conn, q); err != nil {
		return v, err
	}
	var stats management.QueueStats
	attached := v.State.Consumers > 0
	if attached {
		// The metrics show whose the consumers are. One that left before those were taken
		// has returned its messages, so the count that is believed comes after them.
		stats = s.statsOf(ctx, q)
		if v.State, v.held, err = s.count(ctx, conn, q); err != nil {
			return v, err
		}
	}
	if v.State.Ready+v.held < s.job.Source.Queues.MinMessages {
		return v, errTooShallow
	}
	if err := s.addDeliveryFacts(ctx, conn, &v, in.ledger); err != nil {
		return v, err
	}
	if !attached && (v.State.Ready > shallowDepth || v.recorded.Returns > 0 || v.Queue.DelayedRetry != "") {
		stats = s.statsOf(ctx, q)
	}
	v.addStats(stats)
	return v, nil
}

// count returns the queue's state, and how many of a classic queue's messages other clients hold.
func (s *source) count(ctx context.Context, conn *amqp091.Conn, q queue) (state broker.QueueState, held int64, err error) {
	if q.Type == config.Quorum {
		state, err = s.depthOfQuorum(ctx, conn, q)
	} else if state, err = conn.Depth(ctx, q.Name); err == nil {
		held, err = s.heldOfClassic(ctx, q, state)
	}
	return state, held, safety.ExplainDenial(conn.Version, err)
}

func (v *survey) addStats(stats management.QueueStats) {
	v.stats, v.MeanSize, v.PublishRate = stats, stats.MeanSize(), stats.Traffic.Publishing.PerSecond
	v.Usage = v.recorded.Updated(v.Facts, v.turnover())
}

// addDeliveryFacts learns what a return would cost the queue's messages.
func (s *source) addDeliveryFacts(ctx context.Context, conn *amqp091.Conn, v *survey, l *ledger) error {
	if v.NeedsMachineVersion() && v.State != (broker.QueueState{}) {
		// Without it, the rules of the older machine apply.
		v.MachineVersion, _ = s.endpoint.Management.MachineVersion(ctx, v.Queue.Vhost, v.Queue.Name)
	}
	if locked := v.NoLock == nil; v.Queue.Type != config.Quorum || !locked {
		return nil
	}
	if v.Queue.Limited {
		room, err := spool.Room(s.job.Backup.SpoolDir)
		if err != nil {
			return err
		}
		v.SpoolRoom, v.Alarm = &room, s.inAlarm(ctx)
	}
	err := hold.CheckRescue(ctx, conn, v.Queue.Name)
	if err == nil {
		v.recorded, err = l.load(ctx, conn, v.Queue.Name)
	}
	if v.MachineVersion == 0 && v.recorded.Free {
		v.MachineVersion = safety.FreeNackMachine // A member is down, but a queue never goes back to an older one.
	}
	if errors.Is(err, broker.ErrDenied) {
		v.NoRescue, err = err, nil
	}
	return err
}

// inAlarm may miss one. A copy is then published when the alarm clears, and the hold lasts until then.
func (s *source) inAlarm(ctx context.Context) bool {
	alarms, _ := s.alarms.since(ago(time.Second), func() ([]management.Alarm, error) {
		ctx, cancel := context.WithTimeout(ctx, statsTimeout)
		defer cancel()
		return s.endpoint.Management.Alarms(ctx)
	})
	return len(alarms) > 0
}

// hasLedger reports whether the queue's usage is kept, and by this user can be.
func (v survey) hasLedger() bool {
	return v.Queue.Type == config.Quorum && v.NoLock == nil && v.NoRescue == nil
}

// zeroNeedsProof reports whether the queue gave the answer that a quorum queue with no leader gives too.
func (v survey) zeroNeedsProof() bool {
	return v.Queue.Type == config.Quorum && v.State == broker.QueueState{}
}

// isEmpty reports whether a refusal costs nothing. Without the lock, messages
// that are not ready could be with another backup.
func (v survey) isEmpty() bool {
	return v.State.Ready == 0 && (v.NoLock == nil || v.State.Consumers == 0 || v.Queue.Type == config.Classic && v.held == 0)
}

// depthOfQuorum counts once the queue is known to have a leader. A false zero
// would pass for an empty queue, and for used messages having gone.
func (s *source) depthOfQuorum(ctx context.Context, conn *amqp091.Conn, q queue) (broker.QueueState, error) {
	// Other failures, such as a name that no URL can carry, leave the proof to the read.
	condition, err := s.endpoint.Management.ConditionOf(ctx, q.Vhost, q.Name)
	if errors.Is(err, management.ErrUnreachable) {
		return broker.QueueState{}, err
	}
	if condition.Type != "" && condition.Type != q.Type {
		return broker.QueueState{}, errRetyped
	}
	state, err := conn.Depth(ctx, q.Name)
	if err == nil && state == (broker.QueueState{}) && condition.Leaderless() {
		err = fmt.Errorf("it is %w: it has no leader", broker.ErrUnavailable)
	}
	return state, err
}

// heldOfClassic needs no request of its own for a queue that has stood still since
// its vhost's totals were listed.
func (s *source) heldOfClassic(ctx context.Context, q queue, state broker.QueueState) (int64, error) {
	listed, _ := s.catalogue.totalsSince(ctx, q.Vhost, ago(listingLifetime)) // Asking the queue reports any failure.
	if t := listed[q.Name]; state.Consumers == 0 && t.Type == q.Type && t.Messages != nil && *t.Messages == state.Ready {
		return 0, nil
	}
	totals, err := s.catalogue.totalsOf(ctx, q.Vhost, q.Name)
	if err == nil && totals.Type != q.Type {
		err = errRetyped
	}
	return totals.Unacknowledged, err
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

// heldByAnotherBackup finds a reader that the lock did not keep out, such as one
// that is dead while its connection is not. The metrics lag, so they count only
// if they agree with the queue.
func (v survey) heldByAnotherBackup() bool {
	if v.State.Consumers < len(v.stats.Consumers) {
		return false
	}
	for _, consumer := range v.stats.Consumers {
		if strings.HasPrefix(consumer.Tag, broker.ConsumerTagPrefix) && (consumer.Status != "suspected_down" || v.stats.Unacknowledged > 0) {
			return true
		}
	}
	return v.MayDelay() && v.State.Consumers > 0 && v.stats.HeldOnLostNode()
}

// turnover comes from metrics that lag, and may still count an earlier backup's
// hold, so they must fit what is known now.
func (v survey) turnover() safety.Turnover {
	t := safety.Turnover{Unready: v.stats.Delayed, Acks: v.stats.Traffic.Acks}
	if v.State.Consumers > 0 || v.stats.Ready == v.State.Ready {
		t.Unready += v.stats.Unacknowledged
	}
	if v.stats.Messages == nil {
		t.Acks = safety.UnknownAcks
	}
	return t
}
