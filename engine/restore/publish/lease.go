package publish

import (
	"context"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// shortestRenewal keeps a queue that expires at once from costing the broker much.
const shortestRenewal = 100 * time.Millisecond

// RenewLeases keeps queues that have "expires" from being deleted, until stop is
// called. Publishing does not count as use, so they would expire during a long restore.
func RenewLeases(ctx context.Context, client *amqp091.Client, queues []*plan.Queue) (stop func()) {
	leased, interval := map[string][]string{}, time.Minute
	for _, q := range queues {
		if millis, set := q.Rules.Bound("expires"); set && q.Messages > 0 && !q.VerifiedEarlier {
			leased[q.Target.Vhost] = append(leased[q.Target.Vhost], q.Target.Name)
			interval = min(interval, max(shortestRenewal, time.Duration(millis/3)*time.Millisecond))
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	for vhost, names := range leased {
		renewing.Go(func() { renew(ctx, client.NewPool(), vhost, names, interval) })
	}
	return func() { cancel(); renewing.Wait() }
}

func renew(ctx context.Context, pool *amqp091.Pool, vhost string, queues []string, interval time.Duration) {
	defer pool.Close()
	for next := time.Now(); wait.For(ctx, time.Until(next)) == nil; {
		next = time.Now().Add(interval)
		for _, queue := range queues {
			// If a queue expires all the same, publishing to it fails.
			_ = pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
				_, err := conn.Inspect(ctx, queue)
				return err
			})
		}
	}
}
