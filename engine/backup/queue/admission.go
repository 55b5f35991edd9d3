package queue

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// admission decides when one queue may be read, and reserves the room that the read takes.
type admission struct {
	// queue is as the latest listing has it.
	queue     discover.Queue
	inspector *inspector
	changes   changeDetector
	draft     *archive.Draft
	memory    *memoryBudget
	spool     spoolShare
	// measuredCost is the broker's memory for each message, from a read that ran over its estimate.
	measuredCost int64
	protocol     protocolChoice
	// copyFailed means that the queue's earlier copy cannot be reused.
	copyFailed bool
}

// permit allows one read.
type permit struct {
	facts   *queueFacts
	verdict safety.Verdict
	// room is nil for an empty queue that needs no read.
	room *reservation
	// unchanged has the segments of a queue that needs no read, because an earlier backup had them.
	unchanged *manifest.Queue
}

// admit returns once every rule agrees and there is room. A refusal is a [reason.Reason].
func (a *admission) admit(ctx context.Context, conn *amqp091.Conn, access vhostAccess) (permit, error) {
	for {
		facts, err := a.inspectAlone(ctx, conn, access)
		if err != nil {
			return permit{}, err
		}
		facts.AMQP10 = a.protocol.useAMQP10()
		// The rules below protect a queue from a read, so they do not apply to a queue that needs none.
		if !a.copyFailed && !a.protocol.switched {
			if stored := a.changes.findUnchanged(ctx, a.queue, facts); stored != nil {
				if copied := copyUnchanged(ctx, a.draft, a.queue, stored); copied != nil {
					return permit{facts: facts, unchanged: copied}, nil
				}
				a.copyFailed = true
				continue // The attempt took time, so the facts are old.
			}
		}
		verdict, read, refusal := facts.decide()
		if !read {
			return permit{facts: facts}, cmp.Or(facts.saveUsage(ctx, conn, facts.Usage), refusal)
		}
		waited := false
		room, err := a.reserve(ctx, facts, verdict, func() {
			waited = true
			a.queue.Events.Log().Info("waiting for room in the broker's memory or the spool")
		})
		if err != nil || !waited {
			return permit{facts: facts, verdict: verdict, room: room}, err
		}
		// The queue may have changed during the wait, so decide again now that there is room.
		room.cancel()
	}
}

// reserve sets aside the spool and the memory that the verdict asks for.
func (a *admission) reserve(ctx context.Context, facts *queueFacts, verdict safety.Verdict, onWait func()) (*reservation, error) {
	if err := a.spool.grow(ctx, verdict.SpoolBytes, onWait); err != nil {
		return nil, err
	}
	depth := facts.State.Ready
	if facts.Forced || depth == 0 {
		return a.memory.force(verdict.MemoryCost), nil
	}
	return a.memory.reserve(ctx, depth, max(verdict.MemoryCost, depth*a.measuredCost), onWait)
}

// inspectAlone inspects the queue as it is now, once no other backup holds its messages.
func (a *admission) inspectAlone(ctx context.Context, conn *amqp091.Conn, access vhostAccess) (facts *queueFacts, _ error) {
	announce := sync.OnceFunc(func() { a.queue.Events.Log().Info("waiting for another backup to release the queue") })
	var otherSeen time.Time
	alone, err := wait.Until(ctx, returnTimeout, capture.OutagePoll, func() (_ bool, err error) {
		first := facts == nil
		if a.queue, err = a.inspector.catalog.Refresh(ctx, conn, a.queue); err != nil {
			return false, err
		}
		switch facts, err = a.inspector.inspect(ctx, conn, a.queue, access); {
		case err != nil:
		case facts.heldByAnotherBackup():
			otherSeen = time.Now()
			announce()
		case first && facts.held > 0 && facts.State.Consumers == 0:
			// A backup without the lock has no consumer. Its read of a small queue is over in a moment.
		case facts.State.Consumers > len(facts.stats.Consumers) && (time.Since(otherSeen) < management.QuorumTick || first && facts.stats.Messages != nil):
			// A reader leaves the metrics a moment before the queue takes its messages back. A reader
			// on a lost node stays in the queue's count after that, so the wait is bounded.
		default:
			return true, nil
		}
		return false, err
	})
	if err == nil && !alone {
		err = reason.HeldByBackup.Because("another backup is holding the queue's messages. Run this backup again when the other has ended")
	}
	return facts, err
}

// spoolShare is one queue's part of a budget, which keeps reads that each fit in the spool from filling it together.
type spoolShare struct {
	budget      *semaphore.Weighted
	total, size int64
}

// grow gives up the present share before it waits for a larger one, so that two queues cannot deadlock.
func (s *spoolShare) grow(ctx context.Context, size int64, onWait func()) error {
	if size = min(size, s.total); size <= s.size {
		return nil
	}
	s.release()
	if !s.budget.TryAcquire(size) {
		onWait()
		if err := s.budget.Acquire(ctx, size); err != nil {
			return err
		}
	}
	s.size = size
	return nil
}

func (s *spoolShare) release() {
	s.budget.Release(s.size)
	s.size = 0
}
