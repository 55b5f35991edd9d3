package restore

import (
	"context"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
)

// shortestRenewal keeps a queue that expires at once from costing the broker much.
const shortestRenewal = 100 * time.Millisecond

// renewLeases keeps queues with "expires" in use until stop is called.
// Publishing does not, so a long restore would outlive them.
func (r *restore) renewLeases(ctx context.Context) (stop func()) {
	leased, interval := map[string][]string{}, time.Minute
	for _, t := range r.transfers {
		if millis, set := t.Rules.Bound("expires"); set && t.Messages > 0 && !t.Settled {
			leased[t.Target.Vhost] = append(leased[t.Target.Vhost], t.Target.Name)
			interval = min(interval, max(shortestRenewal, time.Duration(millis/3)*time.Millisecond))
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	for vhost, queues := range leased {
		renewing.Go(func() { r.renew(ctx, vhost, queues, interval) })
	}
	return func() { cancel(); renewing.Wait() }
}

func (r *restore) renew(ctx context.Context, vhost string, queues []string, interval time.Duration) {
	pool := r.target.Endpoint.NewPool()
	defer pool.Close()
	for ticks := time.Tick(interval); ctx.Err() == nil; {
		for _, queue := range queues {
			// A queue that is lost all the same fails its own transfer.
			_ = pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
				_, err := conn.Inspect(ctx, queue)
				return err
			})
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}
