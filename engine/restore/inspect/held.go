package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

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
