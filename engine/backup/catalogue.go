package backup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// listingLifetime is how old a queue's arguments and policies may be when they
// decide how it is read.
const listingLifetime = 30 * time.Second

// catalogue knows each vhost's queues, and the policies in force on them.
type catalogue struct {
	client   *management.Client
	observer event.Observer
	listings sync.Map // vhost name to *listing
}

type listing struct {
	mu      sync.Mutex
	fetched time.Time
	queues  map[string]queue
}

func newCatalogue(client *management.Client, observer event.Observer) *catalogue {
	return &catalogue{client: client, observer: observer}
}

func (c *catalogue) list(ctx context.Context, vhost string) ([]queue, error) {
	queues, err := c.current(ctx, vhost, listingLifetime)
	return slices.Collect(maps.Values(queues)), err
}

// refresh returns the queue as it is now, in a job that may have run for hours.
func (c *catalogue) refresh(ctx context.Context, q queue) (queue, error) {
	lifetime := listingLifetime
	if q.homeIsDown() {
		lifetime = time.Second // It is being waited for.
	}
	queues, err := c.current(ctx, q.Vhost, lifetime)
	if err != nil && !management.IsNotFound(err) {
		return q, err
	}
	if now, exists := queues[q.Name]; exists && now.Type == q.Type {
		return now, nil
	}
	return q, broker.ErrNotFound
}

func (c *catalogue) current(ctx context.Context, vhost string, lifetime time.Duration) (map[string]queue, error) {
	entry, _ := c.listings.LoadOrStore(vhost, &listing{})
	l := entry.(*listing) // Nothing else is stored.
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.fetched) > lifetime {
		queues, err := c.fetch(ctx, vhost)
		if err != nil {
			return nil, err
		}
		l.queues, l.fetched = queues, time.Now()
	}
	return l.queues, nil
}

func (c *catalogue) fetch(ctx context.Context, vhost string) (map[string]queue, error) {
	listed, err := c.client.Queues(ctx, vhost)
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	policies, err := c.policies(ctx, vhost)
	if err != nil {
		return nil, err
	}
	queues := make(map[string]queue, len(listed))
	for _, declared := range listed {
		q := queue{Queue: declared, events: c.observer.Queue(declared.Vhost, declared.Name, declared.Type)}
		q.rules, q.rulesDoubt = policies.rulesOf(declared)
		queues[q.Name] = q
	}
	return queues, nil
}

func (c *catalogue) policies(ctx context.Context, vhost string) (policySet, error) {
	listed, err := c.client.Policies(ctx, vhost)
	if err != nil {
		return policySet{}, err
	}
	document, err := definitions.Parse(listed)
	if err != nil {
		return policySet{}, fmt.Errorf("read the policies: %w", err)
	}
	return newPolicySet(document), nil
}
