package backup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	replicaPoll   = 500 * time.Millisecond
	replicaRemedy = "point amqp_url at the node of the stream's leader"
	// countsAtOnce bounds the connections that thousands of followed streams need at their stop.
	countsAtOnce = 2
)

// readToEnd reads a stream up to its present end. A replica tells only of its
// own end, so it is held to the leader's count of offsets.
func (c *streamCapture) readToEnd(ctx context.Context) error {
	if !c.queue.isReplicated() {
		return c.read(ctx, false)
	}
	count := c.leaderCount(ctx)
	// Over AMQP, offsets that are not delivered may only be consumers' records.
	if err := c.read(ctx, false); err != nil || c.snapshot().Protocol == archive.OverAMQP {
		return err
	}
	goal := replicaGoal{oldest: c.oldest, count: count}
	if goal.isMet(c.next) {
		return nil
	}
	c.queue.events.Log().Info("waiting for the replica to have what the leader has", "offset", c.next)
	c.endTurn()
	return c.awaitReplica(ctx, goal)
}

// awaitReplica reads on for as long as the replica gains on a known goal.
func (c *streamCapture) awaitReplica(ctx context.Context, goal replicaGoal) error {
	for gained := time.Now(); !goal.isMet(c.next); {
		switch stalled, isBehind := time.Since(gained), c.next < goal.count; {
		case isBehind && stalled > c.options.patience():
			return reason.ReplicaBehind.Because("the replica that was read is behind: it ends before offset %d, and the leader has offset %d; "+
				"let it catch up, or %s", c.next, goal.count-1, replicaRemedy)
		case !isBehind && stalled > streamCountLag:
			// Each replica applies retention at its own time.
			c.warnAbout(c.queue, "the replica that was read does not agree with the leader's count of offsets, and may be behind; "+
				"to be sure of the newest messages, "+replicaRemedy)
			return nil
		}
		if err := wait.For(ctx, replicaPoll); err != nil {
			return err
		}
		before := c.next
		goal.revise(c.leaderCount(ctx), c.next)
		if err := c.read(ctx, false); err != nil {
			return err
		}
		if c.next > before && goal.count > 0 {
			gained = time.Now()
		}
	}
	return nil
}

// replicaGoal is how far a replica has to go: count offsets from its oldest.
type replicaGoal struct {
	oldest int64
	// count is 0 for an empty stream, but also from a leader that is new or out of reach.
	count int64
}

func (g *replicaGoal) isMet(next int64) bool {
	return next >= g.oldest+g.count && (g.count > 0 || next == 0)
}

// revise never raises a goal, or a busy stream would have no end. It lowers one, as
// a count may be from before retention ran, or of a deleted stream of that name.
func (g *replicaGoal) revise(count, next int64) {
	if count > 0 || next == 0 {
		g.count = min(cmp.Or(g.count, count), count)
	}
}

// leaderCount returns how many offsets the leader had a few seconds ago, or 0.
func (c *streamCapture) leaderCount(ctx context.Context) (count int64) {
	if c.counting.Acquire(ctx, 1) != nil {
		return 0
	}
	defer c.counting.Release(1)
	// If the stream is in trouble, reading it says so.
	_ = c.pool.Use(ctx, c.queue.Vhost, func(conn *broker.Conn) error {
		state, err := conn.Inspect(ctx, c.queue.Name)
		count = state.Ready
		return err
	})
	return count
}

// explainEmptiness says why a stream that has been read from has nothing now.
func (c *streamCapture) explainEmptiness(ctx context.Context) error {
	if c.queue.isReplicated() && c.leaderCount(ctx) > 0 {
		return fmt.Errorf("its replica is %w: it has nothing yet of what the leader has", broker.ErrUnavailable)
	}
	return errReplaced
}
