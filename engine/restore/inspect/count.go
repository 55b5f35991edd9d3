package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
)

const (
	// A count costs a round trip, and almost no work on the broker.
	nearbyCounters = 8
	queuesPerBatch = 64

	// StreamCountTimeout covers a stream's count, which is refreshed every five seconds.
	StreamCountTimeout = 15 * time.Second
	// RecountInterval is the pause before a count is asked for again.
	RecountInterval = 250 * time.Millisecond
)

// Counter is the one source of a target queue's depth, for plans and verification.
type Counter struct {
	target     Target
	port       *streamPort
	work       *plan.Work
	onNonempty config.NonemptyRule

	source   records.Source
	readable bool
}

// Count sets each tally's Found.
func (c *Counter) Count(ctx context.Context, tallies []*plan.Tally) error {
	group, ctx := errgroup.WithContext(ctx)
	counters, batchSize := c.target.Width(c.work, nearbyCounters), queuesPerBatch
	if counters > nearbyCounters {
		batchSize = min(batchSize, len(tallies)/counters+1)
	}
	group.SetLimit(counters)
	for vhost, tallies := range plan.ByVhost(tallies) {
		for batch := range slices.Chunk(tallies, batchSize) {
			group.Go(func() error {
				return c.target.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) error { return c.countBatch(ctx, conn, batch) })
			})
		}
	}
	return group.Wait()
}

func (c *Counter) countBatch(ctx context.Context, conn *amqp091.Conn, tallies []*plan.Tally) error {
	for _, t := range tallies {
		found, err := c.depth(ctx, conn, t)
		switch {
		case err == nil:
			found.Presence = plan.Present
		case errors.Is(err, broker.ErrNotFound):
			found.Presence = plan.Absent
		case errors.Is(err, broker.ErrDenied):
			found.Presence, found.Err = plan.Forbidden, err
		case errors.Is(err, broker.ErrExclusive), errors.Is(err, broker.ErrUnavailable):
			found.Presence, found.Err = plan.Unusable, err
		default:
			return fmt.Errorf("count queue %s: %w", t.Target, err)
		}
		found.CountedAt, found.Expired = time.Now(), t.Found.Expired
		t.Found = found
	}
	return nil
}

func (c *Counter) depth(ctx context.Context, conn *amqp091.Conn, t *plan.Tally) (plan.Depth, error) {
	if t.TargetType() == config.Stream {
		return c.streamDepth(ctx, conn, t)
	}
	state, err := conn.Depth(ctx, t.Target.Name)
	return plan.Depth{Ready: state.Ready, Consumers: state.Consumers}, err
}

// streamDepth is how many offsets a stream spans now, which is its messages and
// the few that stored offsets take up. A passive declare lags by seconds.
func (c *Counter) streamDepth(ctx context.Context, conn *amqp091.Conn, t *plan.Tally) (plan.Depth, error) {
	state, err := conn.Inspect(ctx, t.Target.Name)
	found := plan.Depth{Ready: state.Ready, Consumers: state.Consumers}
	if err != nil {
		return found, err
	}
	if c.port.check(ctx) == nil {
		switch span, err := retry(ctx, func() (int64, error) { return c.port.target.StreamClient(t.Target.Vhost).Span(ctx, t.Target.Name) }); {
		case err == nil:
			found.Ready = span
			return found, nil
		case errors.Is(err, broker.ErrNotFound) && c.work.Vhosts[t.Target.Vhost].Topology == nil:
			// The type was assumed from the backup, but the target's queue is not a stream.
			state, err = conn.Depth(ctx, t.Target.Name)
			return plan.Depth{Ready: state.Ready, Consumers: state.Consumers, NotStream: true}, err
		case !errors.Is(err, broker.ErrDenied) && !errors.Is(err, broker.ErrNoReplica):
			return found, err
		}
	}
	if found.Ready == 0 && t.Progress.Confirmed == 0 {
		// If the user may read the stream, this shows a stream that was filled a moment ago.
		if end, err := conn.StreamEnd(ctx, t.Target.Name); err == nil {
			found.Ready = end + 1
		}
	}
	return found, context.Cause(ctx)
}

// ExplainShortfalls looks further into the counted queues that are short: it
// reads their messages' TTLs, and waits for counts that may lag to catch up.
func (c *Counter) ExplainShortfalls(ctx context.Context, tallies []*plan.Tally) error {
	for _, t := range tallies {
		if t.IsShort() && t.TargetType() != config.Stream && t.HasExpirations() {
			if err := c.countExpired(ctx, t); err != nil {
				return fmt.Errorf("read TTLs of queue %s: %w", t.Source, err)
			}
		}
	}
	counted := true
	_, err := wait.Until(ctx, StreamCountTimeout, RecountInterval, func() (_ bool, err error) {
		if !counted {
			err = c.Count(ctx, tallies)
		}
		tallies, counted = plan.Filter(tallies, func(t *plan.Tally) bool { return t.IsShort() && mayLag(t) }), false
		return len(tallies) == 0, err
	})
	return err
}

// mayLag includes a queue that the job has read, which takes a moment to get its messages back.
func mayLag(t *plan.Tally) bool { return t.TargetType() == config.Stream || t.Progress.Reads > 0 }

// countExpired reads the segments, as a manifest says only how many messages have a TTL.
func (c *Counter) countExpired(ctx context.Context, t *plan.Tally) error {
	if !c.readable {
		// The restore is refused already, and a false shortfall would only mislead.
		t.Found.Expired = t.Progress.Confirmed
		return nil
	}
	t.Found.Expired = 0
	for message, err := range c.source.Messages(ctx, t.Queue, 0, t.Progress.Confirmed) {
		if err != nil {
			return err
		}
		text, _ := message.Properties.Text(content.Expiration)
		if ttl, err := strconv.ParseInt(string(text), 10, 64); err == nil && t.MayHavePassed(ttl) {
			t.Found.Expired++
		}
	}
	return nil
}

// quorumTotalsLag allows for a tick that comes a little late.
const quorumTotalsLag = management.QuorumTick + 500*time.Millisecond

// CountBeforePublishing is Count that also asks the management API about queues that must
// be empty and have no ready message. AMQP does not count unacknowledged messages.
func (c *Counter) CountBeforePublishing(ctx context.Context, tallies []*plan.Tally) error {
	if err := c.Count(ctx, tallies); err != nil || c.onNonempty != config.NonemptyFail {
		return err
	}
	tallies = plan.Filter(tallies, func(t *plan.Tally) bool {
		return !t.Started && !t.VerifiedEarlier && t.Messages > 0 &&
			t.Found.Presence == plan.Present && t.Found.Ready == 0 && (t.TargetType() != config.Stream || t.Found.NotStream)
	})
	lagging, err := c.readTotals(ctx, tallies, false)
	if err != nil || len(lagging) == 0 {
		return err
	}
	last := slices.MaxFunc(lagging, func(a, b *plan.Tally) int { return a.Found.CountedAt.Compare(b.Found.CountedAt) })
	if err := wait.For(ctx, time.Until(last.Found.CountedAt.Add(quorumTotalsLag))); err != nil {
		return err
	}
	_, err = c.readTotals(ctx, lagging, true)
	return err
}

// readTotals sets what each queue holds. Unless a tick has passed since the count,
// it returns the quorum queues whose totals are too old to trust.
func (c *Counter) readTotals(ctx context.Context, tallies []*plan.Tally, tickPassed bool) (lagging []*plan.Tally, _ error) {
	for vhost, tallies := range plan.ByVhost(tallies) {
		byName, err := c.totals(ctx, vhost)
		if err != nil {
			return nil, fmt.Errorf("count unacknowledged messages in vhost %q: %w", vhost, err)
		}
		for _, t := range tallies {
			switch totals := byName[t.Target.Name]; {
			case totals.Type == config.Quorum && !tickPassed:
				if t.Found.Consumers > 0 || totals.Messages != nil && *totals.Messages > totals.Ready {
					lagging = append(lagging, t)
				}
			case totals.Messages == nil:
				t.Found.HeldUnknown = t.Found.Consumers > 0
			default:
				// A consumer may have returned its messages since the count.
				t.Found.Ready, t.Found.Held = totals.Ready, *totals.Messages-totals.Ready
			}
		}
	}
	return lagging, nil
}

// totals are by queue name. There are none without management access to the vhost.
func (c *Counter) totals(ctx context.Context, vhost string) (map[string]management.QueueTotals, error) {
	byName := map[string]management.QueueTotals{}
	client := c.target.Client.Management
	if client == nil {
		return byName, nil
	}
	listed, err := client.Totals(ctx, vhost)
	if err != nil && !management.IsDenied(err) && !management.IsNotFound(err) {
		return nil, err
	}
	for _, totals := range listed {
		byName[totals.Name] = totals
	}
	return byName, nil
}
