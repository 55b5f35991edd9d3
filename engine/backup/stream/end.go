package stream

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// countLag is more than the five seconds at which the broker refreshes a stream's count.
	countLag      = 6 * time.Second
	replicaPoll   = 500 * time.Millisecond
	replicaRemedy = "point amqp_url at the node of the stream's leader"
)

// endFinder reads a stream until there is evidence that its end was reached. A replica
// knows only its own end, and AMQP 0-9-1 shows only what it delivers.
type endFinder struct {
	queue  discover.Queue
	rec    *recorder
	broker *discover.Broker
	// counting limits the requests for the counts of all streams.
	counting      *semaphore.Weighted
	outageTimeout time.Duration
}

// endDoubt says why a read may not have reached the stream's end.
type endDoubt struct {
	why reason.Reason
	// timeout is how long to wait while the read gains nothing.
	timeout time.Duration
}

// readUntil calls check after each read, until check has no doubt. gained says that
// the replica has had new offsets since the read before.
func (e *endFinder) readUntil(ctx context.Context, reader protocolReader, check func(gained bool) (*endDoubt, error)) error {
	lastGain, first := time.Now(), true
	_, err := wait.Until(ctx, capture.NoTimeout, replicaPoll, func() (bool, error) {
		before := e.rec.next
		if err := reader.read(ctx, false); err != nil {
			return false, err
		}
		if e.rec.next > before {
			lastGain = time.Now()
		}
		switch doubt, err := check(!first && e.rec.next > before); {
		case doubt == nil:
			return true, err
		case time.Since(lastGain) > doubt.timeout:
			return false, doubt.why
		case first:
			first = false
			e.queue.Events.Log().Info("waiting for the replica to agree with the leader", "offset", e.rec.next)
			e.rec.task.FreeSlot()
		}
		return false, nil
	})
	return err
}

// readToCount is for where the leader cannot be asked, for the given cause. An idle
// stream must agree with a count taken after since, and a busy stream must deliver
// something that was written after since.
func (e *endFinder) readToCount(ctx context.Context, reader protocolReader, since time.Time, cause error) error {
	return e.readUntil(ctx, reader, func(gained bool) (*endDoubt, error) {
		entry, fresh := e.rec.snapshot(), time.Since(since) > countLag
		if entry.Status != manifest.Captured {
			return nil, nil // No count would make the entry complete.
		}
		count, err := e.leaderCount(ctx)
		if err != nil {
			return nil, err
		}
		read := span{oldest: e.rec.oldest, next: e.rec.next, trims: e.queue.Rules.Trims(), snapshots: reader.undelivered()}
		// A sole replica cannot lag, so the read would have shown whatever it has added since an equal count.
		if read.covers(count) && (fresh || !e.queue.IsReplicated() && count > 0 && count >= read.next-read.oldest) {
			return nil, nil
		}
		if gained {
			if passed, err := reader.hasReadPast(ctx, since); passed || err != nil {
				return nil, err
			}
		}
		return e.doubtAbout(count, entry.Protocol == manifest.OverAMQP, cause), nil
	})
}

func (e *endFinder) doubtAbout(count int64, overAMQP bool, cause error) *endDoubt {
	const twoCounts = 2 * countLag
	length := e.rec.next - e.rec.oldest
	switch {
	case !e.queue.IsReplicated() && count > length:
		return &endDoubt{why: errUndelivered, timeout: twoCounts}
	case !overAMQP && count > e.rec.next:
		doubt := e.replicaBehind(count - 1)
		doubt.timeout = max(doubt.timeout, countLag)
		return doubt
	}
	remedy := "Make the leader's address reachable, or " + replicaRemedy
	if overAMQP {
		remedy = "Back up the stream over the stream protocol"
	}
	return &endDoubt{
		why: reason.EndUnknown.Because("the stream's newest messages may be missing: the replica that was read gave %d offsets, the leader counts %d, and %v. %s",
			length, count, cause, remedy),
		timeout: twoCounts,
	}
}

func (e *endFinder) replicaBehind(leaderHas int64) *endDoubt {
	return &endDoubt{
		why: reason.ReplicaBehind.Because("the replica that was read is behind: it ends before offset %d, and the leader has offset %d. "+
			"Let the replica catch up, or %s", e.rec.next, leaderHas, replicaRemedy),
		timeout: e.outageTimeout,
	}
}

// leaderCount returns how many offsets the leader had a few seconds ago, or 0.
func (e *endFinder) leaderCount(ctx context.Context) (int64, error) {
	if err := e.counting.Acquire(ctx, 1); err != nil {
		return 0, context.Cause(ctx)
	}
	defer e.counting.Release(1)
	state, err := e.broker.Inspect(ctx, e.queue.Vhost, e.queue.Name)
	return state.Ready, capture.AsOutage(err)
}

// span is what was read of a stream, to compare with the leader's count of offsets.
type span struct {
	oldest, next int64
	// trims means that the leader may have removed offsets that the replica still has.
	trims bool
	// snapshots is how many offsets just outside the span may hold no message.
	snapshots int64
}

// covers reports whether the span has all that the leader had when it counted.
func (s span) covers(count int64) bool {
	switch length := s.next - s.oldest; {
	case count == 0:
		// A leader that is new or out of reach gives 0 too.
		return s.next == 0
	case s.oldest == 0 && !s.trims:
		return count <= length+s.snapshots
	default:
		// Only the leader knows where it starts, so a lower count shows nothing.
		return count >= length && count <= length+s.snapshots
	}
}
