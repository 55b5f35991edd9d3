package backup

import (
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// streamCountLag is more than the five seconds at which a stream's count is refreshed.
	streamCountLag = 6 * time.Second
	// countsAtOnce bounds the connections that thousands of followed streams need at their stop.
	countsAtOnce = 2
	// clockMargin covers a clock that is given in whole seconds, and nodes whose clocks differ a little.
	clockMargin = 3 * time.Second
)

var errOverAMQP = errors.New("AMQP 0-9-1 cannot ask the leader for its last offset")

// streamSpan is what was read of a stream, to set beside the leader's count of offsets.
type streamSpan struct {
	oldest, next int64
	// trims means that the leader may have removed offsets that the replica still has.
	trims bool
	// snapshots is how many may lie just outside the span. The broker begins each
	// file with one, which takes an offset and is not delivered over AMQP 0-9-1.
	snapshots int64
}

// covers reports whether the span has all that the leader had when it counted.
func (s streamSpan) covers(count int64) bool {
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

// checkByCount is for where the leader cannot be asked, for the given cause. An idle
// stream must agree with a count taken after since, and a busy one must deliver
// something that was written after since.
func (c *streamCapture) checkByCount(since time.Time, cause error) endCheck {
	return func(ctx context.Context, gained bool) (*endDoubt, error) {
		entry, fresh := c.snapshot(), time.Since(since) > streamCountLag
		if entry.Status != manifest.Captured {
			return nil, nil // No count would make it whole.
		}
		count, err := c.leaderCount(ctx)
		if err != nil {
			return nil, err
		}
		overAMQP := entry.Protocol == manifest.OverAMQP
		// A sole replica cannot lag. Whatever it has added since an equal count would have shown.
		if c.span(overAMQP).covers(count) && (fresh || !c.queue.isReplicated() && count > 0 && count >= c.next-c.oldest) {
			return nil, nil
		}
		if gained {
			if passed, err := c.hasReadPast(ctx, since, overAMQP); passed || err != nil {
				return nil, err
			}
		}
		return c.doubtAbout(count, overAMQP, cause), nil
	}
}

func (c *streamCapture) span(overAMQP bool) streamSpan {
	span := streamSpan{oldest: c.oldest, next: c.next, trims: c.queue.rules.Trims()}
	if overAMQP && c.oldest > 1 {
		span.snapshots++
	}
	if overAMQP && c.fileRoom <= 0 {
		span.snapshots++
	}
	return span
}

func (c *streamCapture) doubtAbout(count int64, overAMQP bool, cause error) *endDoubt {
	const twoCounts = 2 * streamCountLag
	length := c.next - c.oldest
	switch {
	case !c.queue.isReplicated() && count > length:
		return &endDoubt{why: errUndelivered, timeout: twoCounts}
	case !overAMQP && count > c.next:
		doubt := c.behind(count - 1)
		doubt.timeout = max(doubt.timeout, streamCountLag)
		return doubt
	}
	remedy := "make that address reachable, or " + replicaRemedy
	if overAMQP {
		remedy = "back it up over the stream protocol"
	}
	return &endDoubt{
		why: reason.EndUnknown.Because("its newest messages may be missing: the replica that was read gave %d offsets, the leader counts %d, and %v; %s",
			length, count, cause, remedy),
		timeout: twoCounts,
	}
}

// hasReadPast reports whether the backup has an offset that was written after since, by the broker's clock.
func (c *streamCapture) hasReadPast(ctx context.Context, since time.Time, overAMQP bool) (passed bool, err error) {
	if overAMQP {
		err = c.atReplica(ctx, func(conn *amqp091.Conn) error {
			first, err := conn.FirstStoredWithin(ctx, c.queue.Name, time.Since(since)-time.Second)
			passed = err == nil && first >= 0 && first < c.next
			return err
		})
		return passed, err
	}
	elapsed := time.Since(since)
	now, err := c.endpoint.Management.Clock(ctx)
	return err == nil && time.UnixMilli(c.storedBy).After(now.Add(clockMargin-elapsed)), err
}

// leaderCount returns how many offsets the leader had a few seconds ago, or 0.
func (c *streamCapture) leaderCount(ctx context.Context) (count int64, _ error) {
	if err := c.counting.Acquire(ctx, 1); err != nil {
		return 0, context.Cause(ctx)
	}
	defer c.counting.Release(1)
	err := c.pool.Use(ctx, c.queue.Vhost, func(conn *amqp091.Conn) error {
		state, err := conn.Inspect(ctx, c.queue.Name)
		count = state.Ready
		return err
	})
	return count, asOutage(err)
}
