package backup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	replicaPoll   = 500 * time.Millisecond
	replicaRemedy = "point amqp_url at the node of the stream's leader"
)

// readToEnd reads a stream up to its present end. A replica tells only of its
// own end, so it is held to the leader's count of offsets.
func (c *streamCapture) readToEnd(ctx context.Context) error {
	count, err := c.leaderCount(ctx)
	if err == nil {
		err = c.read(ctx, false)
	}
	// Over AMQP, offsets that are not delivered may only be consumers' records.
	if err != nil || c.spans(count) || c.snapshot().Protocol == archive.OverAMQP {
		return err
	}
	c.queue.events.Log().Info("waiting for the replica to have what the leader has", "offset", c.next)
	if err := c.awaitOffset(ctx, count-1); err != nil {
		return err
	}
	return c.awaitSpan(ctx, count)
}

// spans reports whether the replica has shown that many offsets.
func (c *streamCapture) spans(count int64) bool { return c.next-c.oldest >= count }

// awaitOffset reads on through an offset that is known to exist, for as long as the replica gains.
func (c *streamCapture) awaitOffset(ctx context.Context, offset int64) error {
	for gained := time.Now(); c.next <= offset; {
		if time.Since(gained) > cmp.Or(c.options.OutagePatience, outagePatience) {
			return refusal(fmt.Sprintf("the replica that was read is behind: it ends before offset %d, and the leader has offset %d; "+
				"let it catch up, or %s", c.next, offset, replicaRemedy))
		}
		before := c.next
		if err := c.readAgain(ctx); err != nil {
			return err
		}
		if c.next > before {
			gained = time.Now()
		}
	}
	return nil
}

// awaitSpan only warns if the counts do not meet. The leader's may be from before
// retention last ran, and each replica runs that at its own time.
func (c *streamCapture) awaitSpan(ctx context.Context, count int64) (err error) {
	for freshAt := time.Now().Add(streamCountLag); err == nil && !c.spans(count); {
		if time.Now().After(freshAt) {
			c.warnAbout(c.queue, "the replica that was read has fewer offsets than the leader, as it is behind or "+
				"has applied retention sooner; to be sure of the newest messages, "+replicaRemedy)
			return nil
		}
		if count, err = c.leaderCount(ctx); err == nil {
			err = c.readAgain(ctx)
		}
	}
	return err
}

func (c *streamCapture) readAgain(ctx context.Context) error {
	if err := wait.For(ctx, replicaPoll); err != nil {
		return err
	}
	return c.read(ctx, false)
}

// leaderCount returns how many offsets the leader had a few seconds ago, or 0
// for a stream that has no other replica.
func (c *streamCapture) leaderCount(ctx context.Context) (count int64, _ error) {
	if len(c.queue.Members) == 1 {
		return 0, nil
	}
	err := c.pool.Use(ctx, c.queue.Vhost, func(conn *broker.Conn) error {
		state, err := conn.Inspect(ctx, c.queue.Name)
		count = state.Ready
		return err
	})
	return count, asOutage(err)
}

// explainEmptiness says why a stream that has been read from has nothing now.
func (c *streamCapture) explainEmptiness(ctx context.Context) error {
	count, err := c.leaderCount(ctx)
	if err == nil && count > 0 {
		err = fmt.Errorf("its replica is %w: it has nothing yet of what the leader has", broker.ErrUnavailable)
	}
	return cmp.Or(err, error(errReplaced))
}
