package discover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const (
	// ListingLifetime is how old a queue's arguments may be when they decide how it is read.
	ListingLifetime = 30 * time.Second
	// Policies can change at any time, and a lowered delivery limit that goes unnoticed drops messages.
	policyLifetime = time.Second
	// One queue that does not answer delays the totals of the whole vhost.
	totalsTimeout = time.Minute
	// Metrics are only hints, so they are not worth a longer wait.
	statsTimeout = 10 * time.Second
)

// NotListed is for something that should exist, and that the management API does
// not show. The two answers may agree later, so the error counts as an outage.
func NotListed(what string) error {
	return fmt.Errorf("%s is %w: the management API does not show it. "+
		"Check that management_url and amqp_url lead to the same cluster, and check any proxy in between", what, broker.ErrUnavailable)
}

// ErrTypeChanged ends the work on a queue whose name a new queue has taken. The reconciliation finds the new queue.
var ErrTypeChanged = fmt.Errorf("%w: the queue was declared again with another type", broker.ErrNotFound)

// Catalog knows each vhost's queues, the policies in force on them, and their totals.
// It shares the management API's answers among queues, and is safe for concurrent use.
type Catalog struct {
	client       *management.Client
	observer     event.Observer
	listings     sync.Map // vhost name to *vhostListings
	alarms       cached[[]management.Alarm]
	streamPlugin cached[bool]
	metricsOff   cached[bool]
}

type vhostListings struct {
	queues cached[listing]
	// policies is fetched separately, to see whether the listing of queues is still right.
	policies cached[[]byte]
	totals   cached[map[string]management.QueueTotals]
	sizes    cached[map[string]int64]
	measured cached[map[string]management.QueueSize]
}

type listing struct {
	queues   map[string]Queue
	policies []byte
}

func (c *Catalog) of(vhost string) *vhostListings {
	entry, _ := c.listings.LoadOrStore(vhost, &vhostListings{})
	return entry.(*vhostListings) // Nothing else is stored.
}

func (c *Catalog) list(ctx context.Context, vhost string) ([]Queue, error) {
	l, err := c.listSince(ctx, vhost, ago(ListingLifetime))
	return slices.Collect(maps.Values(l.queues)), err
}

// Refresh returns the queue as it is now, in a job that may have run for hours.
// Only AMQP is believed when it says that the queue is gone.
func (c *Catalog) Refresh(ctx context.Context, conn *amqp091.Conn, q Queue) (Queue, error) {
	oldest := ago(ListingLifetime)
	if q.NodeIsDown() {
		oldest = ago(time.Second) // The caller is waiting for the node.
	}
	l, err := c.listSince(ctx, q.Vhost, oldest)
	if err == nil && q.Type == config.Quorum {
		l, err = c.underCurrentPolicies(ctx, q.Vhost, l)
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
		return q, NotListed("the queue")
	case now.Type != q.Type:
		return q, ErrTypeChanged
	default:
		return now, nil
	}
}

func (c *Catalog) underCurrentPolicies(ctx context.Context, vhost string, l listing) (listing, error) {
	present, err := c.of(vhost).policies.since(ago(policyLifetime), func() ([]byte, error) { return c.client.Policies(ctx, vhost) })
	if err != nil || bytes.Equal(present, l.policies) {
		return l, err
	}
	return c.listSince(ctx, vhost, time.Now())
}

func (c *Catalog) listSince(ctx context.Context, vhost string, oldest time.Time) (listing, error) {
	return c.of(vhost).queues.since(oldest, func() (listing, error) { return c.fetch(ctx, vhost) })
}

func (c *Catalog) fetch(ctx context.Context, vhost string) (l listing, err error) {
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
	l.queues = make(map[string]Queue, len(listed))
	for _, declared := range listed {
		q := c.newQueue(declared)
		q.Rules, q.RulesDoubt = policies.rulesOf(declared)
		l.queues[q.Name] = q
	}
	return l, nil
}

func (c *Catalog) newQueue(declared management.Queue) Queue {
	return Queue{Queue: declared, Events: c.observer.Queue(declared.Vhost, declared.Name, declared.Type)}
}

// TotalsSince returns the totals of a vhost's queues, by name.
func (c *Catalog) TotalsSince(ctx context.Context, vhost string, oldest time.Time) (map[string]management.QueueTotals, error) {
	return c.of(vhost).totals.since(oldest, func() (map[string]management.QueueTotals, error) {
		request, cancel := context.WithTimeout(ctx, totalsTimeout)
		defer cancel()
		listed, err := c.client.Totals(request, vhost)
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

// TotalsOf asks one queue for its totals now.
func (c *Catalog) TotalsOf(ctx context.Context, vhost, name string) (management.QueueTotals, error) {
	request, cancel := context.WithTimeout(ctx, totalsTimeout)
	defer cancel()
	totals, err := c.client.TotalsOf(request, vhost, name)
	if err == nil && totals.Name == name && totals.Messages != nil {
		return totals, nil
	}
	// No URL can name a queue such as "..", but the listing has it.
	all, err := c.TotalsSince(ctx, vhost, time.Now())
	if totals = all[name]; err == nil && totals.Messages == nil || management.IsNotFound(err) {
		err = NotListed("the queue's message count")
	}
	return totals, err
}

func (c *Catalog) listFromTotals(ctx context.Context, vhost string, oldest time.Time) ([]Queue, error) {
	totals, err := c.TotalsSince(ctx, vhost, oldest)
	if err != nil {
		return nil, err
	}
	if len(totals) == 0 {
		return c.listFromBindings(ctx, vhost)
	}
	queues := make([]Queue, 0, len(totals))
	for _, t := range totals {
		queues = append(queues, c.newQueue(management.Queue{Vhost: vhost, Name: t.Name, Type: t.Type, Exclusive: t.Exclusive}))
	}
	return queues, nil
}

// listFromBindings checks an empty listing against the default exchange, to which every queue is bound.
func (c *Catalog) listFromBindings(ctx context.Context, vhost string) ([]Queue, error) {
	bindings, err := c.client.BindingsFrom(ctx, vhost, management.DefaultExchange)
	if err != nil || len(bindings) == 0 {
		return nil, err
	}
	l, err := c.listSince(ctx, vhost, time.Now())
	if err == nil && len(l.queues) == 0 {
		err = NotListed(fmt.Sprintf("queue %q", bindings[0].Destination))
	}
	return slices.Collect(maps.Values(l.queues)), err
}

// Describe returns the queues, sorted, with their arguments and rules. A queue that
// cannot be described stays as it is, and its capture finds out why.
func (c *Catalog) Describe(ctx context.Context, queues []Queue) []Queue {
	now := time.Now()
	for i, q := range queues {
		if l, _ := c.listSince(ctx, q.Vhost, now); l.queues[q.Name].Name == q.Name {
			queues[i] = l.queues[q.Name]
		}
	}
	slices.SortFunc(queues, compareQueues)
	return queues
}

// FromEntry returns the stream of a stored entry, for when no listing has it. It has no policies.
func (c *Catalog) FromEntry(entry manifest.Queue) Queue {
	q := c.newQueue(management.Queue{Vhost: entry.Vhost, Name: entry.Name, Type: entry.QueueType, Durable: entry.Durable, Arguments: entry.Arguments})
	q.Rules.Queue = DefinitionOf(entry)
	return q
}

// Stats returns a queue's metrics, or none if the broker has trouble with them: every rule works without.
func (c *Catalog) Stats(ctx context.Context, vhost, name string) management.QueueStats {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	stats, err := c.client.QueueStats(ctx, vhost, name)
	if err != nil {
		c.observer.Log().Debug("continuing without the queue's metrics", "vhost", vhost, "queue", name, "cause", err)
		return management.QueueStats{}
	}
	return stats
}

// InAlarm may miss an alarm. A message is then published back when the alarm clears, and the hold lasts until then.
func (c *Catalog) InAlarm(ctx context.Context) bool {
	alarms, _ := c.alarms.since(ago(time.Second), func() ([]management.Alarm, error) {
		ctx, cancel := context.WithTimeout(ctx, statsTimeout)
		defer cancel()
		return c.client.Alarms(ctx)
	})
	return len(alarms) > 0
}

// HasStreamPlugin reports whether the broker shows that other clients can use the stream protocol.
func (c *Catalog) HasStreamPlugin(ctx context.Context, vhost string) (bool, error) {
	return c.streamPlugin.since(time.Time{}, func() (bool, error) { return c.client.HasStreamPlugin(ctx, vhost) })
}

// cached is an answer from the broker that many queues share. The zero value has no answer yet.
type cached[T any] struct {
	mu    sync.Mutex
	asked time.Time
	value T
}

// since returns an answer that was asked for after the given time, and calls fetch if there is none.
func (c *cached[T]) since(oldest time.Time, fetch func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked.After(oldest) {
		return c.value, nil
	}
	asked := time.Now()
	value, err := fetch()
	if err == nil {
		c.asked, c.value = asked, value
	}
	return value, err
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }
