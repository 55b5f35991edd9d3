package route

import (
	"bytes"
	"context"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

// maxDecisions bounds a router's memory when every message has its own key.
const maxDecisions = 4096

// Router chooses the exchange that takes each message to one queue alone.
type Router struct {
	mode    config.PublishMode
	mapping definitions.Mapping
	vhost   *Vhost
	conn    *amqp091.Conn
	tracer  *routing.Tracer
	address Address

	// renamed holds the target's names of the exchanges met so far.
	renamed map[string][]byte
	// access is by those names, and only of exchanges that the target has.
	access map[string]access
	// decisions holds, for an exchange and its keys, whether the exchange is usable.
	decisions map[string]bool
	keys      [][]byte
	lookup    []byte
}

// NewRouter returns the router of a queue in this vhost. It tries on conn the
// permissions that cannot be read, and with a nil conn assumes them.
func (v *Vhost) NewRouter(conn *amqp091.Conn, q *plan.Queue, mode config.PublishMode, mapping definitions.Mapping) *Router {
	return &Router{
		mode: mode, mapping: mapping, vhost: v, conn: conn, tracer: v.routes().Tracer(q.Target.Name),
		address: NewAddress(q, mode),
		renamed: map[string][]byte{}, access: map[string]access{}, decisions: map[string]bool{},
	}
}

// Retarget gives a message the target's names, and reports whether its exchange is
// usable. If not, the message needs a private exchange.
func (r *Router) Retarget(ctx context.Context, m *message.Message, headers content.Table) (bool, error) {
	r.address.Apply(m)
	m.Exchange = r.rename(m.Exchange)
	if r.mode == config.PublishReplay {
		return true, nil
	}
	r.collectKeys(m.RoutingKey, headers)
	return r.isUsable(ctx, m.Exchange)
}

func (r *Router) rename(exchange []byte) []byte {
	if len(exchange) == 0 {
		return nil
	}
	name, known := r.renamed[string(exchange)]
	if !known {
		name = []byte(r.mapping.Exchange(string(exchange)))
		if len(r.renamed) < maxDecisions {
			r.renamed[string(exchange)] = name
		}
	}
	return name
}

// collectKeys gathers every key that the broker routes the message by.
func (r *Router) collectKeys(routingKey []byte, headers content.Table) {
	r.keys = append(r.keys[:0], routingKey)
	for name, value := range headers.All() {
		if string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		for key := range value.Elements() {
			if key.Kind == content.String {
				r.keys = append(r.keys, key.Data)
			}
		}
	}
}

// isUsable reports whether the exchange takes the collected keys to this queue
// alone, and the user may use them.
func (r *Router) isUsable(ctx context.Context, exchange []byte) (bool, error) {
	if len(r.keys) > 1 {
		return r.decide(ctx, exchange)
	}
	r.lookup = append(append(append(r.lookup[:0], byte(len(exchange))), exchange...), r.keys[0]...)
	usable, known := r.decisions[string(r.lookup)]
	if known {
		return usable, nil
	}
	usable, err := r.decide(ctx, exchange)
	if err == nil && len(r.decisions) < maxDecisions {
		r.decisions[string(r.lookup)] = usable
	}
	return usable, err
}

func (r *Router) decide(ctx context.Context, exchange []byte) (bool, error) {
	if len(exchange) == 0 {
		for _, key := range r.keys {
			if !bytes.Equal(key, r.address.target) {
				return false, nil
			}
		}
	} else if !r.tracer.OnlyHere(exchange, r.keys) {
		return false, nil
	}
	return r.mayPublish(ctx, exchange)
}

func (r *Router) mayPublish(ctx context.Context, exchange []byte) (_ bool, err error) {
	allowedKeys, known := r.access[string(exchange)]
	if !known {
		if allowedKeys, err = r.vhost.accessTo(ctx, r.conn, string(exchange)); err != nil {
			return false, err
		}
		r.access[string(exchange)] = allowedKeys
	}
	if allowedKeys != someKeys {
		return allowedKeys == allKeys, nil
	}
	for _, key := range r.keys {
		if allowed, err := r.vhost.mayUseKey(ctx, r.conn, string(exchange), key); !allowed {
			return false, err
		}
	}
	return true, nil
}
