package restore

import (
	"bytes"
	"context"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

// maxDecisions bounds a router's memory when every message has its own key.
const maxDecisions = 4096

// router chooses the exchange that takes each message to one queue alone.
type router struct {
	mode    config.PublishMode
	mapping definitions.Mapping
	vhost   *vhost
	conn    *broker.Conn
	tracer  *routing.Tracer
	private privateExchange
	counts  *Delivery
	// The queue's name in the backup, and on the target.
	source, target []byte

	// renamed holds the target's names of the exchanges met so far.
	renamed map[string][]byte
	// clearances are by those names, and only of exchanges that the target has.
	clearances map[string]clearance
	// decisions holds, for an exchange and its keys, whether it will do.
	decisions map[string]bool
	keys      [][]byte
	lookup    []byte
}

func (r *restore) newRouter(t *transfer, conn *broker.Conn) *router {
	v := r.target.vhosts[t.Target.Vhost]
	return &router{
		mode: r.settings.PublishMode, mapping: r.prepared.Mapping, vhost: v, conn: conn,
		tracer: v.routes().Tracer(t.Target.Name), counts: &t.report.Delivery,
		private: privateExchange{endpoint: r.target.endpoint, conn: conn, queue: t.Target, mayExist: t.mayHaveLeftover},
		source:  []byte(t.Source.Name), target: []byte(t.Target.Name),
		renamed: map[string][]byte{}, clearances: map[string]clearance{}, decisions: map[string]bool{},
	}
}

// address turns a message's original exchange and key into those to publish it with.
func (r *router) address(ctx context.Context, m *broker.Message, headers content.Table) error {
	switch suits, err := r.retarget(ctx, m, headers); {
	case err != nil:
		return err
	case !suits:
		if err := r.private.ensure(ctx); err != nil {
			return err
		}
		m.Exchange = r.private.name
		r.counts.PrivateExchange++
	case len(m.Exchange) == 0:
		r.counts.DefaultExchange++
	default:
		r.counts.OriginalExchange++
	}
	return nil
}

// retarget gives a message the target's names, and reports whether its exchange will do.
func (r *router) retarget(ctx context.Context, m *broker.Message, headers content.Table) (bool, error) {
	if r.mode == config.PublishDirect || len(m.Exchange) == 0 && bytes.Equal(m.RoutingKey, r.source) {
		m.Exchange, m.RoutingKey = nil, r.target
	}
	m.Exchange = r.rename(m.Exchange)
	if r.mode == config.PublishReplay {
		return true, nil
	}
	r.collectKeys(m.RoutingKey, headers)
	return r.suits(ctx, m.Exchange)
}

func (r *router) rename(exchange []byte) []byte {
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
func (r *router) collectKeys(routingKey []byte, headers content.Table) {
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

// suits reports whether the exchange takes the collected keys to this queue
// alone, and lets us use them.
func (r *router) suits(ctx context.Context, exchange []byte) (bool, error) {
	if len(r.keys) > 1 {
		return r.decide(ctx, exchange)
	}
	r.lookup = append(append(append(r.lookup[:0], byte(len(exchange))), exchange...), r.keys[0]...)
	suits, known := r.decisions[string(r.lookup)]
	if known {
		return suits, nil
	}
	suits, err := r.decide(ctx, exchange)
	if err == nil && len(r.decisions) < maxDecisions {
		r.decisions[string(r.lookup)] = suits
	}
	return suits, err
}

func (r *router) decide(ctx context.Context, exchange []byte) (bool, error) {
	if len(exchange) == 0 {
		for _, key := range r.keys {
			if !bytes.Equal(key, r.target) {
				return false, nil
			}
		}
	} else if !r.tracer.OnlyHere(exchange, r.keys) {
		return false, nil
	}
	return r.mayPublish(ctx, exchange)
}

func (r *router) mayPublish(ctx context.Context, exchange []byte) (_ bool, err error) {
	cleared, known := r.clearances[string(exchange)]
	if !known {
		if cleared, err = r.vhost.clearanceFor(ctx, r.conn, string(exchange)); err != nil {
			return false, err
		}
		r.clearances[string(exchange)] = cleared
	}
	if cleared != someKeys {
		return cleared == allKeys, nil
	}
	for _, key := range r.keys {
		if allowed, err := r.vhost.mayUseKey(ctx, r.conn, string(exchange), key); !allowed {
			return false, err
		}
	}
	return true, nil
}
