package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// A queue with no more messages than this is read before its metrics would have arrived.
const shallowDepth = 100

// inspector gathers the facts about a queue, without taking a message.
type inspector struct {
	client   *management.Client
	catalog  *discover.Catalog
	settings capture.Settings
}

func (i *inspector) inspect(ctx context.Context, conn *amqp091.Conn, q discover.Queue, access vhostAccess) (_ *queueFacts, err error) {
	f := &queueFacts{Facts: safety.Facts{
		Version: conn.Version, Queue: q.Rules.Reader(conn.Version), NoLock: access.noLock,
		Strategy: i.settings.RequeueStrategy, Forced: config.MatchAny(i.settings.ForceQueues, q.Name),
	}}
	f.Queue.LimitDoubt = q.RulesDoubt
	if q.NodeIsDown() {
		return nil, fmt.Errorf("the queue is %w: node %s is down", broker.ErrUnavailable, q.Node)
	}
	if f.State, f.held, err = i.count(ctx, conn, q); err != nil {
		return nil, err
	}
	var stats management.QueueStats
	attached := f.State.Consumers > 0
	if attached {
		// The metrics show whose the consumers are. A consumer that left before the metrics
		// were taken has returned its messages, so the count that is used comes after them.
		stats = i.catalog.Stats(ctx, q.Vhost, q.Name)
		if f.State, f.held, err = i.count(ctx, conn, q); err != nil {
			return nil, err
		}
	}
	if f.State.Ready+f.held < i.settings.MinMessages {
		return nil, capture.ErrTooFewMessages
	}
	if err := i.addDeliveryFacts(ctx, conn, f, access.ledger); err != nil {
		return nil, err
	}
	if !attached && (f.State.Ready > shallowDepth || f.recorded.Returns > 0 || f.Queue.DelayedRetry != "") {
		stats = i.catalog.Stats(ctx, q.Vhost, q.Name)
	}
	f.addStats(stats)
	return f, nil
}

// count returns the queue's state, and how many of a classic queue's messages other clients hold.
func (i *inspector) count(ctx context.Context, conn *amqp091.Conn, q discover.Queue) (state broker.QueueState, held int64, err error) {
	if q.Type == config.Quorum {
		state, err = i.depthOfQuorum(ctx, conn, q)
	} else if state, err = conn.Depth(ctx, q.Name); err == nil {
		held, err = i.heldOfClassic(ctx, q, state)
	}
	return state, held, safety.ExplainDenial(conn.Version, err)
}

// depthOfQuorum counts once the queue is known to have a leader. A false zero would
// look like an empty queue, and would clear the queue's entry in the ledger.
func (i *inspector) depthOfQuorum(ctx context.Context, conn *amqp091.Conn, q discover.Queue) (broker.QueueState, error) {
	// After other failures, such as a name that no URL can carry, the read itself proves a zero.
	condition, err := i.client.ConditionOf(ctx, q.Vhost, q.Name)
	if errors.Is(err, management.ErrUnreachable) {
		return broker.QueueState{}, err
	}
	if condition.Type != "" && condition.Type != q.Type {
		return broker.QueueState{}, discover.ErrTypeChanged
	}
	state, err := conn.Depth(ctx, q.Name)
	if err == nil && state == (broker.QueueState{}) && condition.Leaderless() {
		err = fmt.Errorf("the queue is %w: it has no leader", broker.ErrUnavailable)
	}
	return state, err
}

// heldOfClassic makes no request for a queue that has not changed since its vhost's totals were listed.
func (i *inspector) heldOfClassic(ctx context.Context, q discover.Queue, state broker.QueueState) (int64, error) {
	listed, _ := i.catalog.TotalsSince(ctx, q.Vhost, time.Now().Add(-discover.ListingLifetime)) // TotalsOf reports any failure.
	if t := listed[q.Name]; state.Consumers == 0 && t.Type == q.Type && t.Messages != nil && *t.Messages == state.Ready {
		return 0, nil
	}
	totals, err := i.catalog.TotalsOf(ctx, q.Vhost, q.Name)
	if err == nil && totals.Type != q.Type {
		err = discover.ErrTypeChanged
	}
	return totals.Unacknowledged, err
}

// addDeliveryFacts learns what a return would cost the queue's messages.
func (i *inspector) addDeliveryFacts(ctx context.Context, conn *amqp091.Conn, f *queueFacts, l *ledger) error {
	if f.NeedsMachineVersion() && f.State != (broker.QueueState{}) {
		// Without the version, the rules of the older state machine apply.
		f.MachineVersion, _ = i.client.MachineVersion(ctx, f.Queue.Vhost, f.Queue.Name)
	}
	if locked := f.NoLock == nil; f.Queue.Type != config.Quorum || !locked {
		return nil
	}
	if f.Queue.Limited {
		room, err := spool.Room(i.settings.SpoolDir)
		if err != nil {
			return err
		}
		f.SpoolRoom, f.Alarm = &room, i.catalog.InAlarm(ctx)
	}
	err := hold.CheckRescue(ctx, conn, f.Queue.Name)
	if err == nil {
		f.recorded, err = l.load(ctx, conn, f.Queue.Name)
	}
	if f.MachineVersion == 0 && f.recorded.Free {
		f.MachineVersion = safety.FreeNackMachine // A member is down, but a queue never goes back to an older state machine.
	}
	if errors.Is(err, broker.ErrDenied) {
		f.NoRescue, err = err, nil
	} else {
		f.ledger = l
	}
	return err
}
