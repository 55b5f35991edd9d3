// Package route chooses the exchange that takes each message to its queue alone,
// by the target's bindings and the restoring user's permissions.
package route

import (
	"cmp"
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

// maxKeyTrials bounds the round trips spent on learning which keys a topic
// exchange lets the user use. Messages with further keys take the private exchange.
const maxKeyTrials = 1000

// Vhost is a destination: its topology as it will be, and what the user may do in it.
// Rights are read from the definitions where those show them, and are otherwise
// learned by trial. Its methods are safe for concurrent use.
type Vhost struct {
	name, user string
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

// NewVhost returns a destination for a user.
func NewVhost(name, user string, planned plan.Destination) *Vhost {
	v := &Vhost{name: name, user: user, after: planned.Topology, permission: planned.Permission, writable: map[route]bool{}}
	v.routes = sync.OnceValue(v.buildRoutes)
	return v
}

func (v *Vhost) buildRoutes() *routing.Table {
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

// access is what the user may publish to an exchange.
type access int

const (
	noKeys access = iota
	// someKeys is a topic exchange whose keys [Vhost.mayUseKey] must pass.
	someKeys
	allKeys
)

func (v *Vhost) accessTo(ctx context.Context, conn *amqp091.Conn, name string) (access, error) {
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

// mayWrite reports whether the user has write permission on an exchange. With no
// connection for a trial, the answer is yes.
func (v *Vhost) mayWrite(ctx context.Context, conn *amqp091.Conn, exchange string) (bool, error) {
	if v.permission == nil && conn == nil {
		return true, nil
	}
	return v.cached(route{exchange: exchange}, func() (bool, error) {
		if v.permission != nil {
			return v.after.Permits(v.permission.Write, cmp.Or(exchange, "amq.default")), nil
		}
		return trial.MayWrite(ctx, conn, exchange)
	})
}

func (v *Vhost) mayUseKey(ctx context.Context, conn *amqp091.Conn, exchange string, key []byte) (bool, error) {
	if v.permission != nil {
		topics, _ := v.after.TopicPermission(v.user, v.name, exchange)
		// The broker expands {username} and the like; such a pattern matches no key here.
		return v.after.Permits(topics.Write, string(key)), nil
	}
	if conn == nil {
		return true, nil
	}
	return v.cached(route{exchange: exchange, key: string(key), hasKey: true}, func() (bool, error) {
		return trial.MayUseKey(ctx, conn, exchange, string(key))
	})
}

func (v *Vhost) cached(r route, learn func() (bool, error)) (bool, error) {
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

// MayUsePrivate reports whether the user may set up a queue's private exchange.
func (v *Vhost) MayUsePrivate(ctx context.Context, conn *amqp091.Conn, queue plan.QueueName) (bool, error) {
	if p := v.permission; p != nil {
		name := queue.PrivateExchange()
		return v.after.Permits(p.Configure, name) && v.after.Permits(p.Write, name) &&
			v.after.Permits(p.Read, name) && v.after.Permits(p.Write, queue.Name), nil
	}
	if conn == nil {
		return true, nil
	}
	if allowed, err := v.cached(route{exchange: plan.TrialName}, func() (bool, error) { return trial.MayOwnExchange(ctx, conn) }); !allowed {
		return false, err
	}
	return trial.MayBind(ctx, conn, queue.Name)
}

// Exchange finds out whether messages can be replayed to an exchange.
func (v *Vhost) Exchange(ctx context.Context, conn *amqp091.Conn, name string) (plan.Exchange, error) {
	exists := name == "" || v.after == nil || v.after.Has(definitions.ExchangeKey(v.name, name))
	if name != "" && v.after == nil && conn != nil {
		var err error
		if exists, err = trial.HasExchange(ctx, conn, name); err != nil {
			return plan.Exchange{}, err
		}
	}
	allowed, err := v.mayWrite(ctx, conn, name)
	exchange, _ := v.routes().Exchange(name)
	return plan.Exchange{Missing: !exists, Internal: exchange.Internal, Forbidden: !allowed}, err
}
