package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	replicaPoll   = 500 * time.Millisecond
	replicaRemedy = "point amqp_url at the node of the stream's leader"
)

// endDoubt says why a read may not have reached the stream's end.
type endDoubt struct {
	why reason.Reason
	// timeout is how long to wait while the read gains nothing.
	timeout time.Duration
}

// endCheck is called after each read. It returns nil once the end is shown to be
// reached. gained says that the replica has had new offsets since the read before.
type endCheck func(ctx context.Context, gained bool) (*endDoubt, error)

// readToEnd reads until the backup is shown to have all that was confirmed before
// since. A replica tells only of its own end, and AMQP 0-9-1 only of what it delivers.
func (c *streamCapture) readToEnd(ctx context.Context, since time.Time) error {
	switch protocol, err := c.readProtocol(ctx); {
	case err != nil:
		return err
	case protocol == manifest.OverAMQP:
		if err := c.readUntil(ctx, c.checkByCount(since, errOverAMQP)); err != nil {
			return err
		}
		return c.noteUnreadable(ctx)
	case !c.queue.isReplicated():
		return c.read(ctx, false)
	}
	switch leader, err := c.leaderStatus(ctx); {
	case errors.Is(err, stream.ErrNoLeader):
		return c.readUntil(ctx, c.checkByCount(since, err))
	case err != nil:
		return err
	default:
		return c.readUntil(ctx, c.checkByLeader(leader))
	}
}

func (c *streamCapture) readUntil(ctx context.Context, check endCheck) error {
	lastGain := time.Now()
	for reads := 0; ; reads++ {
		before := c.next
		if err := c.read(ctx, false); err != nil {
			return err
		}
		if c.next > before {
			lastGain = time.Now()
		}
		switch doubt, err := check(ctx, reads > 0 && c.next > before); {
		case doubt == nil:
			return err
		case time.Since(lastGain) > doubt.timeout:
			return doubt.why
		case reads == 0:
			c.queue.events.Log().Info("waiting for the replica to agree with the leader", "offset", c.next)
			c.endTurn()
		}
		if err := wait.For(ctx, replicaPoll); err != nil {
			return err
		}
	}
}

// checkByLeader holds the read to the leader's last chunk, which is exact.
func (c *streamCapture) checkByLeader(leader stream.Status) endCheck {
	reached := func(status stream.Status) bool { return status.Empty || c.next > status.LastChunk }
	return func(ctx context.Context, _ bool) (*endDoubt, error) {
		if reached(leader) {
			return nil, nil
		}
		// A new leader may lack a last chunk that was never confirmed.
		if now, err := c.leaderStatus(ctx); err == nil && reached(now) {
			return nil, nil
		}
		return c.behind(leader.LastChunk), nil
	}
}

func (c *streamCapture) behind(leaderHas int64) *endDoubt {
	return &endDoubt{
		why: reason.ReplicaBehind.Because("the replica that was read is behind: it ends before offset %d, and the leader has offset %d; "+
			"let it catch up, or %s", c.next, leaderHas, replicaRemedy),
		timeout: c.options.patience(),
	}
}

func (c *streamCapture) leaderStatus(ctx context.Context) (stream.Status, error) {
	return c.protocol.leaders.Status(ctx, c.client, c.queue.Name)
}

// explainEmptiness says why a stream that has been read from has nothing now.
func (c *streamCapture) explainEmptiness(ctx context.Context) error {
	if !c.queue.isReplicated() {
		return errReplaced
	}
	leader, err := c.leaderStatus(ctx)
	if errors.Is(err, stream.ErrNoLeader) {
		var count int64
		count, err = c.leaderCount(ctx)
		leader.Empty = count == 0
	}
	switch {
	case err != nil:
		return err
	case leader.Empty:
		return errReplaced
	default:
		return fmt.Errorf("its replica is %w: it has nothing yet of what the leader has", broker.ErrUnavailable)
	}
}
