package topology

import (
	"slices"
	"strconv"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

// A ring is a consistent-hash exchange. Where it sends a key depends on the order
// in which its bindings were made. No API shows that order, but the messages in
// its queues do.
type ring struct {
	// key has the target's names. The other fields have the backup's.
	key      definitions.Key
	exchange definitions.Exchange
	bindings []definitions.Binding
	// sources are this exchange, and the exchanges that route to it.
	sources []string
	// queues has each binding's destination, or nil where that is not a restored queue.
	queues []*manifest.Queue
	// ordered means that the bindings are in an order that the messages suggest.
	ordered bool
	// keepsKeys means that the target will send each key of the backlog to the queue that has it.
	keepsKeys bool
}

// findRings lists the restored rings that have a choice of destinations.
func (p *Prepared) findRings(source *definitions.Document, inManifest manifestQueues) (rings []*ring) {
	exchanges := source.Filter(func(o definitions.Object) bool {
		return o.Kind == definitions.KindExchange && o.Exchange().Type == consistentHash
	}).Objects
	if len(exchanges) == 0 {
		return nil
	}
	t, sources := source.Topology(), map[definitions.Key][]string{}
	for _, o := range source.All(definitions.KindBinding) {
		sources[o.Binding().To()] = append(sources[o.Binding().To()], o.Name())
	}
	for _, o := range exchanges {
		r := &ring{
			key: p.Mapping.Key(o.Key()), exchange: o.Exchange(),
			bindings: t.BindingsFrom(o.Vhost(), o.Name()), sources: append(sources[o.Key()], o.Name()),
		}
		for _, b := range r.bindings {
			var queue *manifest.Queue
			if p.selected[b.To()] {
				queue = inManifest[b.To()]
			}
			r.queues = append(r.queues, queue)
		}
		if len(r.bindings) > 1 && len(p.intended.BindingsFrom(r.key.Vhost, r.key.Name)) > 0 {
			rings = append(rings, r)
		}
	}
	return rings
}

// MessageReader calls visit for each message of a segment.
type MessageReader func(segment manifest.Segment, visit func(*message.Message)) error

// OrderRings orders the bindings of each consistent-hash exchange so that new
// messages go to the queue that has the backlog of their key. It reads the first
// and last segments of those queues. The plan names each exchange that this fails for.
func (p *Prepared) OrderRings(read MessageReader) {
	for _, r := range p.rings {
		members, known := r.members(read)
		if !known {
			continue
		}
		if order, found := routing.RingOrder(members); found {
			r.ordered = slices.ContainsFunc(members, func(m routing.RingMember) bool { return m.Seen })
			r.keepsKeys = p.orderBindings(r, order) && r.isDeterminedBy(members)
		}
	}
}

func (r *ring) members(read MessageReader) (members []routing.RingMember, known bool) {
	buckets := 0
	for _, b := range r.bindings {
		weight, err := strconv.ParseInt(b.RoutingKey, 10, 32)
		if err != nil || weight < 1 {
			return nil, false
		}
		members, buckets = append(members, routing.RingMember{Weight: int(weight)}), buckets+int(weight)
	}
	isSource := func(exchange string) bool { return slices.Contains(r.sources, exchange) }
	for i, queue := range r.queues {
		if queue == nil {
			continue
		}
		visit := func(m *message.Message) {
			if key, isText := r.hashedText(m); isText && isSource(string(m.Exchange)) {
				members[i].See(routing.Bucket(string(key), buckets))
			}
		}
		for at, segment := range queue.Segments {
			isFirstOrLast := at == 0 || at == len(queue.Segments)-1
			// The restore of the queue reports a segment that cannot be read.
			if isFirstOrLast && slices.ContainsFunc(segment.Exchanges, isSource) && read(segment, visit) != nil {
				return nil, false
			}
		}
	}
	return members, true
}

// hashedText returns what the exchange hashed for a message, if that was text.
func (r *ring) hashedText(record *message.Message) ([]byte, bool) {
	arguments := r.exchange.Arguments
	if !arguments.Has(hashHeader) && !arguments.Has(hashProperty) {
		return record.RoutingKey, true
	}
	properties, err := content.Parse(record.Properties)
	if err != nil {
		return nil, false
	}
	switch arguments.Text(hashProperty) {
	case "message_id":
		return properties.Text(content.MessageID)
	case "correlation_id":
		return properties.Text(content.CorrelationID)
	}
	value, found := properties.Headers().Get(arguments.Text(hashHeader))
	return value.Data, found && value.Kind == content.String
}

// isDeterminedBy reports whether every order that fits the members treats the backlog alike.
func (r *ring) isDeterminedBy(members []routing.RingMember) bool {
	allSeen, noneSeen, evenWeights := true, true, true
	destinations := map[definitions.Key]bool{}
	for i, m := range members {
		// The broker ignores a second binding to one destination, and which came second is unknown.
		if q := r.queues[i]; q == nil || !m.Seen && q.MessageCount > 0 || destinations[r.bindings[i].To()] {
			return false
		}
		destinations[r.bindings[i].To()] = true
		allSeen, noneSeen, evenWeights = allSeen && m.Seen, noneSeen && !m.Seen, evenWeights && m.Weight == members[0].Weight
	}
	return allSeen || noneSeen || evenWeights
}

// orderBindings puts a ring's bindings into the order given, and reports whether all of them are restored.
func (p *Prepared) orderBindings(r *ring, order []int) bool {
	rank := map[definitions.Key]int{}
	for at, i := range order {
		rank[p.Mapping.Key(r.bindings[i].To())] = at
	}
	isMember := func(o definitions.Object) bool {
		return o.Kind == definitions.KindBinding && o.Binding().From() == r.key
	}
	bindings := p.Wanted.Filter(isMember).Objects
	slices.SortStableFunc(bindings, func(a, b definitions.Object) int { return rank[a.Binding().To()] - rank[b.Binding().To()] })
	p.Wanted = p.Wanted.With(bindings...)
	return len(bindings) == len(order)
}

// warnOfRings names the rings that may send a key to a queue that does not have its backlog.
func warnOfRings(d *Diff, rings []*ring, before *definitions.Topology) {
	for _, r := range rings {
		hasBacklog := slices.ContainsFunc(r.queues, func(q *manifest.Queue) bool { return q == nil || q.MessageCount > 0 })
		cause := "no API shows the order of its bindings, and the messages in the backup do not reveal that order"
		if len(before.BindingsFrom(r.key.Vhost, r.key.Name)) > 0 {
			cause = "the target has its bindings already, in an order that no API shows"
		} else if r.keepsKeys {
			continue
		}
		if hasBacklog {
			d.Warn("%s may send a key to a different queue than it did on the source: %s. "+
				"If the order of messages matters, let consumers drain its queues before publishers start", r.key, cause)
		}
	}
}

// InOrderedRing reports whether o is a binding that must be made after the earlier bindings of its exchange.
func (p *Prepared) InOrderedRing(o definitions.Object) bool {
	source := o.Binding().From()
	return o.Kind == definitions.KindBinding && slices.ContainsFunc(p.rings, func(r *ring) bool { return r.ordered && r.key == source })
}
