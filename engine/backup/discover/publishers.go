package discover

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

const (
	// publishersLifetime lets a continuous job notice a new publisher.
	publishersLifetime = 10 * time.Minute
	// BypassLifetime is how old the answer of [Protocols.Bypass] may be.
	BypassLifetime     = 20 * time.Second
	concurrentRequests = 8
	namingRemedy       = "Name the queues that get AMQP 1.0 messages in backup.amqp10_queues, or the backup has those messages as the broker converts them"
)

// publishers finds the queues that attached AMQP 1.0 publishers feed.
type publishers struct {
	client *management.Client
	warn   func(string)
	// listsLinks means that the release shows a connection's links.
	listsLinks bool

	mu       sync.Mutex
	listedAt time.Time
	// connections and fed are by vhost.
	connections map[string][]management.AMQP10Connection
	fed         map[string]vhostFeeding
}

// feeding is how attached publishers reach a queue.
type feeding struct {
	fed, directly bool
	// unknown means that the vhost has a client which may be sending to any queue.
	unknown bool
}

type vhostFeeding struct {
	queues  map[string]feeding
	unknown bool
}

func (v vhostFeeding) of(queue string) feeding {
	f := v.queues[queue]
	f.unknown = v.unknown
	return f
}

func (p *publishers) feed(ctx context.Context, q Queue, lifetime time.Duration) feeding {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.listedAt) > lifetime {
		connections, err := p.client.AMQP10Connections(ctx)
		if err != nil {
			return p.fed[q.Vhost].of(q.Name) // An outage is the read's to report, and the next queue asks again.
		}
		p.listedAt, p.connections = time.Now(), map[string][]management.AMQP10Connection{}
		clear(p.fed)
		for _, c := range connections {
			if p.listsLinks || c.Protocol != "" {
				p.connections[c.Vhost] = append(p.connections[c.Vhost], c)
			}
		}
	}
	fed, known := p.fed[q.Vhost]
	if !known {
		var err error
		if fed, err = p.findFed(ctx, q.Vhost); err != nil && ctx.Err() == nil {
			p.warn(fmt.Sprintf("the broker did not show where the AMQP 1.0 clients of vhost %q publish (%v). %s", q.Vhost, err, namingRemedy))
		}
		p.fed[q.Vhost] = fed
	}
	return fed.of(q.Name)
}

func (p *publishers) findFed(ctx context.Context, vhost string) (vhostFeeding, error) {
	addresses, err := p.addressesIn(ctx, vhost)
	isClient := func(c management.AMQP10Connection) bool { return c.Protocol != "" && !c.IsOwn }
	fed := vhostFeeding{queues: map[string]feeding{}, unknown: err != nil && slices.ContainsFunc(p.connections[vhost], isClient)}
	var routesErr error
	routes := sync.OnceValues(func() (vhostRoutes, error) { return readRoutes(ctx, p.client, vhost) })
	for _, address := range addresses {
		switch t := parseTarget(address); {
		case t.queue != "":
			fed.queues[t.queue] = feeding{fed: true, directly: true}
		case t.exchange != "":
			var r vhostRoutes
			if r, routesErr = routes(); routesErr != nil {
				continue // The other links may name queues.
			}
			for _, queue := range r.queuesOf(t) {
				fed.queues[queue] = feeding{fed: true, directly: fed.queues[queue].directly}
			}
		case address != "/management":
			fed.unknown = true
			p.warn(fmt.Sprintf("vhost %q has an AMQP 1.0 publisher that addresses each message itself, so the broker does not show which queues it feeds. %s", vhost, namingRemedy))
		}
	}
	return fed, cmp.Or(routesErr, err)
}

// addressesIn returns what it could learn, also with an error.
func (p *publishers) addressesIn(ctx context.Context, vhost string) ([]string, error) {
	found := make([][]string, len(p.connections[vhost]))
	var group errgroup.Group
	group.SetLimit(concurrentRequests)
	for i, c := range p.connections[vhost] {
		group.Go(func() (err error) {
			if found[i], err = p.client.PublishingAddresses(ctx, c.Name); management.IsNotFound(err) && p.listsLinks {
				return nil // The connection has ended.
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(found...)))), err
}

// target is where a link's messages go. It is zero if each message says that itself.
type target struct {
	queue, exchange, key string
	// anyKey means that each message's subject is its routing key.
	anyKey bool
}

// parseTarget reads both of RabbitMQ's address formats. Only the newer, with plural names, is percent-encoded.
func parseTarget(address string) target {
	if address != "" && !strings.HasPrefix(address, "/") {
		return target{queue: address}
	}
	kind, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "/amq"), "/"), "/")
	name, key, hasKey := strings.Cut(rest, "/")
	unescape := func(text string) string {
		plain, _ := url.PathUnescape(text) // The broker has accepted the address.
		return plain
	}
	switch kind {
	case "queues":
		return target{queue: unescape(rest)}
	case "exchanges":
		return target{exchange: unescape(name), key: unescape(key)}
	case "queue":
		return target{queue: rest}
	case "exchange":
		return target{exchange: name, key: key, anyKey: !hasKey}
	case "topic":
		return target{exchange: "amq.topic", key: rest}
	default:
		return target{}
	}
}

// vhostRoutes has a vhost's topology twice: as it routes, and as if every binding matched.
type vhostRoutes struct{ byKey, anyKey *routing.Table }

func readRoutes(ctx context.Context, client *management.Client, vhost string) (vhostRoutes, error) {
	types, err := client.ExchangeTypes(ctx, vhost)
	if err != nil {
		return vhostRoutes{}, err
	}
	listed, err := client.BindingsIn(ctx, vhost)
	var byKey, anyKey []routing.Exchange
	for _, x := range types {
		e := routing.Exchange{Name: x.Name, Type: routing.Fanout}
		if alternate, set := x.Arguments["alternate-exchange"].(string); set {
			e.Alternate = &alternate
		}
		anyKey = append(anyKey, e)
		// Any other type may pick any of its bindings.
		if x.Type == routing.Direct || x.Type == routing.Topic {
			e.Type = x.Type
		}
		byKey = append(byKey, e)
	}
	var bindings []routing.Binding
	for _, b := range listed {
		bindings = append(bindings, routing.Binding{Source: b.Source, Destination: b.Destination, Key: b.RoutingKey, ToExchange: b.DestinationType != "queue"})
	}
	return vhostRoutes{byKey: routing.NewTable(byKey, bindings), anyKey: routing.NewTable(anyKey, bindings)}, err
}

func (r vhostRoutes) queuesOf(t target) []string {
	if t.anyKey {
		return r.anyKey.Queues(t.exchange, "")
	}
	return r.byKey.Queues(t.exchange, t.key)
}
