package restore

import (
	"cmp"
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// maxKeyTrials bounds the round trips spent on learning which keys a topic
// exchange lets us use. Messages with further keys take the private exchange.
const maxKeyTrials = 1000

// vhost is a destination: its topology as it will be, and what we may do in it.
// Rights are read from the definitions where those show them, and are otherwise
// learned by trial. Its methods are safe for concurrent use.
type vhost struct {
	name, user string
	// open can be connected to now; refused never can.
	open, refused bool
	// after is nil if the vhost cannot be seen through the management API.
	after *definitions.Topology
	// permission is nil if it cannot be read.
	permission *definitions.Permission
	routes     func() *routing.Table

	mu        sync.Mutex
	writable  map[route]bool
	keyTrials int
}

// route is an exchange, and for a topic exchange perhaps a key.
type route struct {
	exchange, key string
	hasKey        bool
}

func (t *target) newVhost(name string) *vhost {
	v := &vhost{name: name, user: t.endpoint.Username, writable: map[route]bool{}}
	v.routes = sync.OnceValue(v.buildRoutes)
	if after := t.topology.After(); after != nil && after.HasVhost(name) {
		v.after = after
		if permission, known := after.Permission(v.user, name); known {
			v.permission = &permission
		}
	}
	return v
}

func (v *vhost) buildRoutes() *routing.Table {
	if v.after == nil {
		return nil
	}
	var exchanges []routing.Exchange
	var bindings []routing.Binding
	for _, x := range v.after.Exchanges(v.name) {
		exchange := routing.Exchange{Name: x.Name, Type: x.Type, Internal: x.Internal}
		if alternate, set := v.after.AlternateExchange(x); set {
			exchange.Alternate = &alternate
		}
		exchanges = append(exchanges, exchange)
		for _, b := range v.after.BindingsFrom(v.name, x.Name) {
			bindings = append(bindings, routing.Binding{
				Source: b.Source, Destination: b.Destination, Key: b.RoutingKey,
				ToExchange: b.DestinationType == definitions.KindExchange,
			})
		}
	}
	return routing.NewTable(exchanges, bindings)
}

func (v *vhost) willHave(t *transfer) bool {
	return v.after != nil && v.after.Has(definitions.QueueKey(v.name, t.Target.Name))
}

func (v *vhost) hasLeftover(t *transfer) bool {
	return v.after != nil && v.after.Has(definitions.ExchangeKey(v.name, privateExchangeName(t.Target.Name)))
}

func (v *vhost) rulesOf(t *transfer) definitions.Rules {
	if v.willHave(t) {
		queue, _ := v.after.Queue(v.name, t.Target.Name)
		return v.after.Rules(queue)
	}
	return definitions.Rules{Queue: topology.RecordedQueue(t.queue)}
}

// clearance is what we may publish to an exchange.
type clearance int

const (
	noKeys clearance = iota
	// someKeys is a topic exchange whose keys [vhost.mayUseKey] must pass.
	someKeys
	allKeys
)

func (v *vhost) clearanceFor(ctx context.Context, conn *broker.Conn, name string) (clearance, error) {
	if allowed, err := v.mayWrite(ctx, conn, name); !allowed {
		return noKeys, err
	}
	if exchange, _ := v.routes().Exchange(name); exchange.Type != routing.Topic {
		return allKeys, nil
	}
	if _, restricted := v.after.TopicPermission(v.user, v.name, name); restricted || v.permission == nil {
		return someKeys, nil
	}
	return allKeys, nil
}

// mayWrite reports whether we have write permission on an exchange. With no
// connection to try it on, it assumes so.
func (v *vhost) mayWrite(ctx context.Context, conn *broker.Conn, exchange string) (bool, error) {
	if v.permission == nil && conn == nil {
		return true, nil
	}
	return v.remember(route{exchange: exchange}, func() (bool, error) {
		if v.permission != nil {
			return v.after.Permits(v.permission.Write, cmp.Or(exchange, "amq.default")), nil
		}
		return mayWriteByTrial(ctx, conn, exchange)
	})
}

func (v *vhost) mayUseKey(ctx context.Context, conn *broker.Conn, exchange string, key []byte) (bool, error) {
	if v.permission != nil {
		topics, _ := v.after.TopicPermission(v.user, v.name, exchange)
		// The broker expands {username} and the like; such a pattern matches no key here.
		return v.after.Permits(topics.Write, string(key)), nil
	}
	return v.remember(route{exchange: exchange, key: string(key), hasKey: true}, func() (bool, error) {
		return permitted(tryPublish(ctx, conn, exchange, string(key), amqp.Publishing{}))
	})
}

func (v *vhost) remember(r route, learn func() (bool, error)) (bool, error) {
	v.mu.Lock()
	allowed, known := v.writable[r]
	if !known && r.hasKey {
		v.keyTrials++
		known = v.keyTrials > maxKeyTrials
	}
	v.mu.Unlock()
	if known {
		return allowed, nil
	}
	allowed, err := learn()
	if err != nil {
		return false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.writable[r] = allowed
	return allowed, nil
}

// mayUsePrivate reports whether we may set up a queue's private exchange.
func (v *vhost) mayUsePrivate(ctx context.Context, conn *broker.Conn, queue string) (bool, error) {
	if p := v.permission; p != nil {
		name := privateExchangeName(queue)
		return v.after.Permits(p.Configure, name) && v.after.Permits(p.Write, name) &&
			v.after.Permits(p.Read, name) && v.after.Permits(p.Write, queue), nil
	}
	if conn == nil {
		return true, nil
	}
	if allowed, err := v.remember(route{exchange: trialName}, func() (bool, error) { return mayOwnExchangeByTrial(ctx, conn) }); !allowed {
		return false, err
	}
	return mayBindByTrial(ctx, conn, queue)
}

// permitted turns a trial's outcome into an answer.
func permitted(err error) (bool, error) {
	if errors.Is(err, broker.ErrDenied) {
		return false, nil
	}
	return err == nil, err
}

func (v *vhost) hasExchange(ctx context.Context, conn *broker.Conn, name string) (bool, error) {
	if name == "" || v.after != nil || conn == nil {
		return name == "" || v.after == nil || v.after.Has(definitions.ExchangeKey(v.name, name)), nil
	}
	err := conn.Do(ctx, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, amqp.ExchangeDirect, false, false, false, false, nil)
	})
	if errors.Is(err, broker.ErrNotFound) {
		return false, nil
	}
	_, err = permitted(err)
	return true, err
}
