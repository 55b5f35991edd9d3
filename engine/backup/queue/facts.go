package queue

import (
	"context"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// queueFacts are what is known about a queue just before it is read.
type queueFacts struct {
	safety.Facts

	stats management.QueueStats
	// held is how many of a classic queue's messages other clients have.
	held int64
	// ledger is nil unless this is a quorum queue whose usage this user can record.
	ledger *ledger
	// recorded is the ledger's entry. Usage is that entry, brought up to date.
	recorded safety.Usage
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
	if f.ledger == nil || usage == f.recorded {
		return nil
	}
	err := f.ledger.save(ctx, conn, f.Queue.Name, usage)
	if err == nil {
		f.recorded = usage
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
		if strings.HasPrefix(consumer.Tag, broker.ConsumerTagPrefix) && (consumer.Status != "suspected_down" || f.stats.Unacknowledged > 0) {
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
