package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const (
	// listingLifetime is how old a queue's arguments may be when they decide how it is read.
	listingLifetime = 30 * time.Second
	// Policies change under a queue, and a lowered delivery limit that goes unnoticed drops messages.
	policyLifetime = time.Second
	// One queue that does not answer holds up the totals of all.
	totalsTimeout = time.Minute
)

// errNotListed means that two of the broker's answers disagree, which is worth waiting out.
var errNotListed = fmt.Errorf("%w: the management API does not show it; "+
	"check that management_url and amqp_url lead to one cluster, and any proxy between", broker.ErrUnavailable)

// errRetyped ends the work on a queue whose name another has now. The reconciliation finds that one.
var errRetyped = fmt.Errorf("%w: it was declared again with another type", broker.ErrNotFound)

// catalogue knows each vhost's queues, the policies in force on them, and their totals.
type catalogue struct {
	client   *management.Client
	observer event.Observer
	listings sync.Map // vhost name to *vhostListings
}

type vhostListings struct {
	queues cached[listing]
	// policies is asked apart from queues, to see whether that still holds.
	policies cached[[]byte]
	totals   cached[map[string]management.QueueTotals]
}

type listing struct {
	queues   map[string]queue
	policies []byte
}

func newCatalogue(client *management.Client, observer event.Observer) *catalogue {
	return &catalogue{client: client, observer: observer}
}

func (c *catalogue) of(vhost string) *vhostListings {
	entry, _ := c.listings.LoadOrStore(vhost, &vhostListings{})
	return entry.(*vhostListings) // Nothing else is stored.
}

func (c *catalogue) list(ctx context.Context, vhost string) ([]queue, error) {
	l, err := c.listSince(ctx, vhost, ago(listingLifetime))
	return slices.Collect(maps.Values(l.queues)), err
}

// refresh returns the queue as it is now, in a job that may have run for hours.
// Only AMQP is believed when it says that the queue is gone.
func (c *catalogue) refresh(ctx context.Context, conn *amqp091.Conn, q queue) (queue, error) {
	oldest := ago(listingLifetime)
	if q.homeIsDown() {
		oldest = ago(time.Second) // It is being waited for.
	}
	l, err := c.listSince(ctx, q.Vhost, oldest)
	if err == nil && q.Type == config.Quorum {
		l, err = c.underPresentPolicies(ctx, q.Vhost, l)
	}
	if _, listed := l.queues[q.Name]; !listed && (err == nil || management.IsNotFound(err)) {
		if _, err := conn.Inspect(ctx, q.Name); err != nil {
			return q, err
		}
		l, err = c.listSince(ctx, q.Vhost, ago(time.Second))
	}
	switch now, listed := l.queues[q.Name]; {
	case err != nil && !management.IsNotFound(err):
		return q, err
	case !listed:
		return q, fmt.Errorf("it is %w", errNotListed)
	case now.Type != q.Type:
		return q, errRetyped
	default:
		return now, nil
	}
}

func (c *catalogue) underPresentPolicies(ctx context.Context, vhost string, l listing) (listing, error) {
	present, err := c.of(vhost).policies.since(ago(policyLifetime), func() ([]byte, error) { return c.client.Policies(ctx, vhost) })
	if err != nil || bytes.Equal(present, l.policies) {
		return l, err
	}
	return c.listSince(ctx, vhost, time.Now())
}

func (c *catalogue) listSince(ctx context.Context, vhost string, oldest time.Time) (listing, error) {
	return c.of(vhost).queues.since(oldest, func() (listing, error) { return c.fetch(ctx, vhost) })
}

func (c *catalogue) fetch(ctx context.Context, vhost string) (l listing, err error) {
	listed, err := c.client.Queues(ctx, vhost)
	if err != nil || len(listed) == 0 {
		return l, err
	}
	if l.policies, err = c.client.Policies(ctx, vhost); err != nil {
		return l, err
	}
	document, err := definitions.Parse(l.policies)
	if err != nil {
		return l, fmt.Errorf("read the policies: %w", err)
	}
	policies := newPolicySet(document)
	l.queues = make(map[string]queue, len(listed))
	for _, declared := range listed {
		q := c.newQueue(declared)
		q.rules, q.rulesDoubt = policies.rulesOf(declared)
		l.queues[q.Name] = q
	}
	return l, nil
}

func (c *catalogue) newQueue(declared management.Queue) queue {
	return queue{Queue: declared, events: c.observer.Queue(declared.Vhost, declared.Name, declared.Type)}
}

// totalsSince returns the totals of a vhost's queues, by name.
func (c *catalogue) totalsSince(ctx context.Context, vhost string, oldest time.Time) (map[string]management.QueueTotals, error) {
	return c.of(vhost).totals.since(oldest, func() (map[string]management.QueueTotals, error) {
		asking, cancel := context.WithTimeout(ctx, totalsTimeout)
		defer cancel()
		listed, err := c.client.Totals(asking, vhost)
		totals := make(map[string]management.QueueTotals, len(listed))
		for _, t := range listed {
			totals[t.Name] = t
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = nil // Each queue can still be asked alone.
		}
		return totals, err
	})
}

// totalsOf asks one queue for its totals now.
func (c *catalogue) totalsOf(ctx context.Context, vhost, name string) (management.QueueTotals, error) {
	asking, cancel := context.WithTimeout(ctx, totalsTimeout)
	defer cancel()
	totals, err := c.client.TotalsOf(asking, vhost, name)
	if err == nil && totals.Name == name && totals.Messages != nil {
		return totals, nil
	}
	// No URL can name a queue such as "..", but the listing has it.
	all, err := c.totalsSince(ctx, vhost, time.Now())
	if totals = all[name]; err == nil && totals.Messages == nil || management.IsNotFound(err) {
		err = fmt.Errorf("its total is %w", errNotListed)
	}
	return totals, err
}

// listFromTotals lists a vhost's queues by the second route. They have a name and a
// type, and no rules until [catalogue.describe] has been asked.
func (c *catalogue) listFromTotals(ctx context.Context, vhost string, oldest time.Time) ([]queue, error) {
	totals, err := c.totalsSince(ctx, vhost, oldest)
	if err != nil {
		return nil, err
	}
	if len(totals) == 0 {
		return c.listFromBindings(ctx, vhost)
	}
	queues := make([]queue, 0, len(totals))
	for _, t := range totals {
		queues = append(queues, c.newQueue(management.Queue{Vhost: vhost, Name: t.Name, Type: t.Type, Exclusive: t.Exclusive}))
	}
	return queues, nil
}

// listFromBindings checks an empty listing against the default exchange, to which every queue is bound.
func (c *catalogue) listFromBindings(ctx context.Context, vhost string) ([]queue, error) {
	bindings, err := c.client.BindingsFrom(ctx, vhost, management.DefaultExchange)
	if err != nil || len(bindings) == 0 {
		return nil, err
	}
	l, err := c.listSince(ctx, vhost, time.Now())
	if err == nil && len(l.queues) == 0 {
		err = fmt.Errorf("queue %q is %w", bindings[0].Destination, errNotListed)
	}
	return slices.Collect(maps.Values(l.queues)), err
}

// describe returns the queues, sorted, with their arguments and rules. One that
// cannot be described stays as it is, for its capture to find out why.
func (c *catalogue) describe(ctx context.Context, queues []queue) []queue {
	now := time.Now()
	for i, q := range queues {
		if l, _ := c.listSince(ctx, q.Vhost, now); l.queues[q.Name].Name == q.Name {
			queues[i] = l.queues[q.Name]
		}
	}
	slices.SortFunc(queues, compareQueues)
	return queues
}
