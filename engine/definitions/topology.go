package definitions

import (
	"cmp"
	"slices"
	"strings"
)

// builtinExchanges are in every vhost, and in no export.
var builtinExchanges = map[string]string{
	"": "direct", "amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic",
	"amq.headers": "headers", "amq.match": "headers", "amq.rabbitmq.trace": "topic",
}

// Builtin reports whether every vhost has an exchange of this name.
func Builtin(exchange string) bool {
	_, ok := builtinExchanges[exchange]
	return ok
}

// Topology answers questions about a document as a broker that had imported it
// would. It is safe for concurrent use.
type Topology struct {
	objects map[Key]Object
	vhosts  map[string]bool
	// exchanges has each vhost's exchanges, except for the built-in exchanges.
	exchanges map[string][]Exchange
	bindings  map[Key][]Binding
	// policies are filed under their prefix, because a cluster may have as many
	// of them as queues.
	policies map[prefixKey][]Policy
	patterns patterns
	// before4 is true if the document comes from RabbitMQ 3.
	before4 bool
}

type prefixKey struct{ vhost, prefix string }

// Topology indexes the document.
func (d *Document) Topology() *Topology {
	t := &Topology{
		objects:   make(map[Key]Object, len(d.Objects)),
		vhosts:    map[string]bool{},
		exchanges: map[string][]Exchange{},
		bindings:  map[Key][]Binding{},
		policies:  map[prefixKey][]Policy{},
		before4:   strings.HasPrefix(d.Header.Text("rabbit_version"), "3."),
	}
	for _, o := range d.Objects {
		t.objects[o.Key()] = o
		t.vhosts[o.Vhost()] = true
		switch {
		case o.Kind == KindExchange && !Builtin(o.Name()):
			t.exchanges[o.Vhost()] = append(t.exchanges[o.Vhost()], o.Exchange())
		case o.Kind == KindBinding:
			b := o.Binding()
			t.bindings[b.From()] = append(t.bindings[b.From()], b)
		case o.IsPolicy():
			key := prefixKey{o.Vhost(), o.Policy().Prefix()}
			t.policies[key] = append(t.policies[key], o.Policy())
		}
	}
	delete(t.vhosts, "")
	return t
}

// Before4 reports whether the document comes from RabbitMQ 3.
func (t *Topology) Before4() bool { return t.before4 }

// Find returns the object of a key, which may be a built-in exchange.
func (t *Topology) Find(key Key) (Object, bool) {
	if o, ok := t.objects[key]; ok {
		return o, true
	}
	if exchangeType, ok := builtinExchanges[key.Name]; ok && key.Kind == KindExchange && t.vhosts[key.Vhost] {
		fields := Table{"vhost": key.Vhost, "name": key.Name, "type": exchangeType, "internal": key.Name == "amq.rabbitmq.trace"}
		return normalise(Object{KindExchange, fields}), true
	}
	return Object{}, false
}

// Has reports whether the object exists.
func (t *Topology) Has(key Key) bool {
	_, ok := t.Find(key)
	return ok
}

// HasVhost reports whether the vhost exists.
func (t *Topology) HasVhost(name string) bool { return t.vhosts[name] }

// Queue returns a queue.
func (t *Topology) Queue(vhost, name string) (Queue, bool) {
	o, ok := t.Find(QueueKey(vhost, name))
	return o.Queue(), ok
}

// Exchange returns an exchange.
func (t *Topology) Exchange(vhost, name string) (Exchange, bool) {
	o, ok := t.Find(ExchangeKey(vhost, name))
	return o.Exchange(), ok
}

// Exchanges returns a vhost's exchanges, the built-in ones too, in no order.
func (t *Topology) Exchanges(vhost string) []Exchange {
	exchanges := slices.Clone(t.exchanges[vhost])
	for name := range builtinExchanges {
		if x, ok := t.Exchange(vhost, name); ok {
			exchanges = append(exchanges, x)
		}
	}
	return exchanges
}

// BindingsFrom returns an exchange's bindings. The default exchange lists none.
func (t *Topology) BindingsFrom(vhost, exchange string) []Binding {
	return t.bindings[ExchangeKey(vhost, exchange)]
}

// Partitions returns the streams of a super stream, and nothing for any other
// exchange.
func (t *Topology) Partitions(exchange Key) []Key {
	if x, ok := t.Exchange(exchange.Vhost, exchange.Name); !ok || !x.Arguments.Flag("x-super-stream") {
		return nil
	}
	var partitions []Key
	for _, b := range t.bindings[exchange] {
		if b.DestinationType == KindQueue {
			partitions = append(partitions, b.To())
		}
	}
	return partitions
}

// User returns a user of the broker's own database.
func (t *Topology) User(name string) (User, bool) {
	o, ok := t.Find(UserKey(name))
	return o.User(), ok
}

// Permission returns what a user may do in a vhost.
func (t *Topology) Permission(user, vhost string) (Permission, bool) {
	o, ok := t.Find(Key{Kind: KindPermission, Vhost: vhost, Name: user})
	return o.Permission(), ok
}

// TopicPermission returns the routing keys that a user may use on a topic
// exchange. Without one, all are allowed.
func (t *Topology) TopicPermission(user, vhost, exchange string) (Permission, bool) {
	o, ok := t.Find(Object{KindTopicPermission, Table{"vhost": vhost, "user": user, "exchange": exchange}}.Key())
	return o.Permission(), ok
}

// VhostLimit returns a vhost's "max-connections" or "max-queues", if it has one.
func (t *Topology) VhostLimit(vhost, key string) (int64, bool) {
	o, _ := t.Find(Object{KindParameter, Table{"vhost": vhost, "component": ComponentLimits, "name": "limits"}}.Key())
	limit, set := o.Fields.Table("value").Int(key)
	return limit, set && limit >= 0
}

// Permits reports whether a permission's pattern covers a name. The broker
// reads the empty pattern as "nothing".
func (t *Topology) Permits(pattern, name string) bool {
	return t.patterns.match(cmp.Or(pattern, "^$"), name)
}
