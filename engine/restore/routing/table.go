// Package routing predicts where a vhost's exchanges send a message, by the
// broker's own rules.
package routing

import "unicode/utf8"

// The exchange types whose routing depends on keys alone.
const (
	Direct = "direct"
	Topic  = "topic"
	Fanout = "fanout"
)

// Exchange is what routing needs to know of one exchange.
type Exchange struct {
	Name, Type string
	Internal   bool
	// Alternate takes the messages that match no binding. It is nil if there
	// is none; an empty name is the default exchange.
	Alternate *string
}

// Binding leads from an exchange to a queue, or to another exchange.
type Binding struct {
	Source, Destination, Key string
	ToExchange               bool
}

// Table is one vhost's exchanges and bindings. It never changes, so
// goroutines may share it. A nil Table knows no exchange.
type Table struct {
	exchanges map[string]*exchange
}

type exchange struct {
	Exchange

	all    []*Binding
	byKey  map[string][]*Binding
	topics trie
}

// NewTable indexes a vhost's topology.
func NewTable(exchanges []Exchange, bindings []Binding) *Table {
	t := &Table{exchanges: make(map[string]*exchange, len(exchanges))}
	for _, e := range exchanges {
		t.exchanges[e.Name] = &exchange{Exchange: e, byKey: map[string][]*Binding{}}
	}
	// The default exchange has rules of its own, which callers know.
	delete(t.exchanges, "")
	for i := range bindings {
		b := &bindings[i]
		switch source := t.exchanges[b.Source]; {
		case source == nil:
		case source.Type == Direct:
			source.byKey[b.Key] = append(source.byKey[b.Key], b)
		case source.Type == Topic:
			source.topics.add(b)
		case source.Type == Fanout:
			source.all = append(source.all, b)
		}
	}
	return t
}

// Exchange returns the exchange of that name, if there is one.
func (t *Table) Exchange(name string) (Exchange, bool) {
	if t == nil || t.exchanges[name] == nil {
		return Exchange{}, false
	}
	return t.exchanges[name].Exchange, true
}

// Tracer follows messages through a [Table] on behalf of one queue. It reuses
// its memory, so it is for one goroutine.
type Tracer struct {
	table *Table
	queue string

	// reached is the work list. seen has every exchange that was ever on that list.
	reached []*exchange
	seen    map[*exchange]bool
	matcher matcher
	arrived bool
	// unusedAlternates are the alternate exchanges that the message did not need.
	unusedAlternates []*exchange
}

// Tracer returns a tracer for messages that belong in the queue.
func (t *Table) Tracer(queue string) *Tracer {
	return &Tracer{table: t, queue: queue, seen: map[*exchange]bool{}, matcher: matcher{inNext: map[*trie]bool{}}}
}

// OnlyHere reports whether a message published to the exchange with these
// keys (its routing key and any CC and BCC keys) is certain to reach the
// tracer's queue and no other, and no other even if that queue is deleted.
func (t *Tracer) OnlyHere(exchangeName []byte, keys [][]byte) bool {
	if t.table == nil {
		return false
	}
	first := t.table.exchanges[string(exchangeName)]
	if first == nil || first.Internal {
		return false
	}
	for _, key := range keys {
		// The management API cannot show a binding that such a key would match.
		if !utf8.Valid(key) {
			return false
		}
	}
	clear(t.seen)
	t.reached, t.unusedAlternates, t.arrived = t.reached[:0], t.unusedAlternates[:0], false
	t.reach(first)
	if !t.trace(keys) || !t.arrived {
		return false
	}
	// Deleting the queue deletes its bindings, and the alternate exchanges then get the message.
	for i := 0; i < len(t.unusedAlternates); i++ { //nolint:intrange // The list grows.
		if t.reach(t.unusedAlternates[i]); !t.trace(keys) {
			return false
		}
	}
	return true
}

// trace empties the work list, and reports whether no other queue was reached.
func (t *Tracer) trace(keys [][]byte) bool {
	for len(t.reached) > 0 {
		last := len(t.reached) - 1
		next := t.reached[last]
		t.reached = t.reached[:last]
		if !t.pass(next, keys) {
			return false
		}
	}
	return true
}

// pass follows a message through one exchange, and reports whether it is
// still certain to reach no other queue.
func (t *Tracer) pass(e *exchange, keys [][]byte) bool {
	if e.Type != Direct && e.Type != Topic && e.Type != Fanout {
		return false
	}
	matched := false
	for _, key := range keys {
		for _, bindings := range t.matches(e, key) {
			matched = matched || len(bindings) > 0
			if !t.follow(bindings) {
				return false
			}
		}
	}
	if e.Alternate == nil {
		return true
	}
	if alternate := t.table.exchanges[*e.Alternate]; matched {
		t.unusedAlternates = append(t.unusedAlternates, alternate)
	} else {
		t.reach(alternate)
	}
	return *e.Alternate != ""
}

func (t *Tracer) matches(e *exchange, key []byte) [][]*Binding {
	switch e.Type {
	case Direct:
		return t.matcher.only(e.byKey[string(key)])
	case Topic:
		return t.matcher.match(&e.topics, key)
	default:
		return t.matcher.only(e.all)
	}
}

func (t *Tracer) follow(bindings []*Binding) bool {
	for _, b := range bindings {
		switch {
		case b.ToExchange:
			t.reach(t.table.exchanges[b.Destination])
		case b.Destination == t.queue:
			t.arrived = true
		default:
			return false
		}
	}
	return true
}

func (t *Tracer) reach(e *exchange) {
	if e != nil && !t.seen[e] {
		t.seen[e] = true
		t.reached = append(t.reached, e)
	}
}
