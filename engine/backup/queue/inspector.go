package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
	if !attached && (f.State.Ready > shallowDepth || f.recorded.HasReturned() || f.Queue.DelayedRetry != "") {
		stats = i.catalog.Stats(ctx, q.Vhost, q.Name)
	}
	f.addStats(stats)
	f.countedBytes = i.countedBytes(ctx, f)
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
		var note ledgerNote
		note, err = l.load(ctx, conn, f.Queue.Name)
		f.recorded, f.token = note.Usage, note.Token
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

// countedBytes returns the broker's count of the queue's bytes, or 0 unless that can show AMQP 1.0 messages.
func (i *inspector) countedBytes(ctx context.Context, f *queueFacts) int64 {
	if !f.BytesShowAMQP10() || f.State.Ready == 0 {
		return 0
	}
	size := management.QueueSize{Messages: f.stats.Ready, Bytes: f.stats.ReadyBytes}
	if f.stats.Messages == nil {
		size = i.catalog.MeasuredSizes(ctx, f.Queue.Vhost)[f.Queue.Name]
	}
	if size.Messages != f.State.Ready {
		return 0
	}
	return size.Bytes
}

// queueFacts are what is known about a queue just before it is read.
type queueFacts struct {
	safety.Facts

	stats management.QueueStats
	// held is how many of a classic queue's messages other clients have.
	held int64
	// countedBytes is 0 unless the queue's bytes can show that it has AMQP 1.0 messages.
	countedBytes int64
	// ledger is nil unless this is a quorum queue whose usage this user can record.
	ledger *ledger
	// recorded is the ledger's entry. Usage is that entry, brought up to date.
	recorded safety.Usage
	// token is that of the ledger's entry, if it has one.
	token string
}

// isParked reports whether this is a quorum queue with messages and no consumer, and this job has its lock and ledger.
func (f *queueFacts) isParked() bool {
	return f.ledger != nil && f.State.Ready > 0 && f.State.Consumers == 0
}

// decide is the one decision of a run and a dry run. An empty queue is never refused,
// as nothing would be missed. It is read only to prove its zero, and only where that is safe.
func (f *queueFacts) decide() (verdict safety.Verdict, read bool, refusal error) {
	switch verdict = safety.Decide(f.Facts); {
	case f.isEmpty():
		return verdict, verdict.Refusal == nil && f.zeroNeedsProof(), nil
	case verdict.Refusal != nil:
		return verdict, false, verdict.Refusal.Reason()
	default:
		return verdict, true, nil
	}
}

// isEmpty is cautious without the lock, where messages that are not ready could be with another backup.
func (f *queueFacts) isEmpty() bool {
	return f.State.Ready == 0 && (f.NoLock == nil || f.State.Consumers == 0 || f.Queue.Type == config.Classic && f.held == 0)
}

// zeroNeedsProof reports whether the queue gave the answer that a quorum queue with no leader gives too.
func (f *queueFacts) zeroNeedsProof() bool {
	return f.Queue.Type == config.Quorum && f.State == broker.QueueState{}
}

func (f *queueFacts) addStats(stats management.QueueStats) {
	f.stats, f.MeanSize, f.PublishRate = stats, stats.MeanSize(), stats.Traffic.Publishing.PerSecond
	f.Usage = f.recorded.Updated(f.Facts, f.turnover())
}

// saveUsage writes the ledger, unless the ledger has that usage already.
func (f *queueFacts) saveUsage(ctx context.Context, conn *amqp091.Conn, usage safety.Usage) error {
	return f.saveNote(ctx, conn, usage, f.token)
}

func (f *queueFacts) saveNote(ctx context.Context, conn *amqp091.Conn, usage safety.Usage, token string) error {
	if f.ledger == nil || usage == f.recorded && token == f.token {
		return nil
	}
	err := f.ledger.save(ctx, conn, f.Queue.Name, usage, token)
	if err == nil {
		f.recorded, f.token = usage, token
	}
	return err
}

// heldByAnotherBackup finds a reader that the lock did not keep out, such as a dead
// process whose connection is still open. The metrics lag, so they count only if
// they agree with the queue.
func (f *queueFacts) heldByAnotherBackup() bool {
	if f.State.Consumers < len(f.stats.Consumers) {
		return false
	}
	for _, consumer := range f.stats.Consumers {
		arguments, _ := consumer.Arguments.(map[string]any)
		ours := strings.HasPrefix(consumer.Tag, broker.ConsumerTagPrefix) || arguments["x-priority"] == float64(broker.ConsumerPriority)
		if ours && (consumer.Status != "suspected_down" || f.stats.Unacknowledged > 0) {
			return true
		}
	}
	return f.MayDelay() && f.State.Consumers > 0 && f.stats.HeldOnLostNode()
}

// turnover comes from metrics that lag, and may still count an earlier backup's
// hold, so they must fit what is known now.
func (f *queueFacts) turnover() safety.Turnover {
	t := safety.Turnover{Unready: f.stats.Delayed, Acks: f.stats.Traffic.Acks}
	if f.State.Consumers > 0 || f.stats.Ready == f.State.Ready {
		t.Unready += f.stats.Unacknowledged
	}
	if f.stats.Messages == nil {
		t.Acks = safety.UnknownAcks
	}
	return t
}

// unacknowledged returns nil where a quorum queue has consumers, and its metrics
// are missing or too old to show what the consumers took.
func (f *queueFacts) unacknowledged() *int64 {
	switch {
	case f.Queue.Type == config.Classic:
		return &f.held
	case f.State.Consumers == 0:
		return new(int64)
	case f.stats.Unacknowledged > 0, f.stats.Messages != nil && f.stats.Ready == f.State.Ready:
		return &f.stats.Unacknowledged
	default:
		return nil
	}
}
