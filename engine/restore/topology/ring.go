package topology

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

// A ring is a consistent-hash exchange. Where it sends a key depends on the order
// in which its bindings were made. No API shows that order, but the messages in
// its queues do.
type ring struct {
	// key is on the target; the rest is in the backup's names.
	key      definitions.Key
	exchange definitions.Exchange
	bindings []definitions.Binding
	// entrances are the exchange and those that are bound to it.
	entrances []string
	// queues has each binding's destination, or nil where that is not a restored queue.
	queues []*manifest.Queue
	// ordered means that the bindings are in an order that the messages suggest.
	ordered bool
	// learned means that the target will send each key of the backlog to the queue that has it.
	learned bool
}

// findRings lists the restored rings that have a choice of destinations.
func (p *Prepared) findRings(source *definitions.Document, inManifest map[definitions.Key]recordedQueue) {
	exchanges := source.Filter(func(o definitions.Object) bool {
		return o.Kind == definitions.KindExchange && o.Exchange().Type == consistentHash
	}).Objects
	if len(exchanges) == 0 {
		return
	}
	t, entrances := source.Topology(), map[definitions.Key][]string{}
	for _, o := range source.All(definitions.KindBinding) {
		entrances[o.Binding().To()] = append(entrances[o.Binding().To()], o.Name())
	}
	for _, o := range exchanges {
		r := &ring{
			key: p.Mapping.Key(o.Key()), exchange: o.Exchange(),
			bindings: t.BindingsFrom(o.Vhost(), o.Name()), entrances: append(entrances[o.Key()], o.Name()),
		}
		for _, b := range r.bindings {
			var queue *manifest.Queue
			if p.selected[b.To()] {
				queue = inManifest[b.To()].Queue
			}
			r.queues = append(r.queues, queue)
		}
		if len(r.bindings) > 1 && len(p.intended.BindingsFrom(r.key.Vhost, r.key.Name)) > 0 {
			p.rings = append(p.rings, r)
		}
	}
}

// LearnRings orders the bindings of each consistent-hash exchange so that new
// messages go to the queue that has the backlog of their key. It reads the first
// and last segments of those queues. The plan names each exchange that this fails for.
func (p *Prepared) LearnRings(ctx context.Context, backup *archive.Backup, spoolDir string) {
	open := func(segment manifest.Segment) (*segment.Reader, error) {
		return backup.OpenSegment(ctx, segment, spoolDir)
	}
	for _, r := range p.rings {
		members, read := r.readMembers(open)
		if !read {
			continue
		}
		if order, found := routing.RingOrder(members); found {
			r.ordered = slices.ContainsFunc(members, func(m routing.RingMember) bool { return m.Seen })
			r.learned = p.orderBindings(r, order) && r.isSettledBy(members)
		}
	}
}

type segmentOpener func(manifest.Segment) (*segment.Reader, error)

func (r *ring) readMembers(open segmentOpener) (members []routing.RingMember, read bool) {
	buckets := 0
	for _, b := range r.bindings {
		weight, err := strconv.ParseInt(b.RoutingKey, 10, 32)
		if err != nil || weight < 1 {
			return nil, false
		}
		members, buckets = append(members, routing.RingMember{Weight: int(weight)}), buckets+int(weight)
	}
	for i, queue := range r.queues {
		if queue == nil {
			continue
		}
		for at, segment := range queue.Segments {
			if at > 0 && at < len(queue.Segments)-1 {
				continue
			}
			// A segment that cannot be read is for the restore of its queue to report.
			if r.readKeys(open, segment, func(key string) { members[i].See(routing.Bucket(key, buckets)) }) != nil {
				return nil, false
			}
		}
	}
	return members, true
}

func (r *ring) readKeys(open segmentOpener, segment manifest.Segment, visit func(key string)) error {
	if !slices.ContainsFunc(segment.Exchanges, r.isEntrance) {
		return nil
	}
	reader, err := open(segment)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }() // It was only read.
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if key, known := r.hashedText(record); known && r.isEntrance(string(record.Exchange)) {
			visit(string(key))
		}
	}
}

func (r *ring) isEntrance(exchange string) bool { return slices.Contains(r.entrances, exchange) }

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

// isSettledBy reports whether every order that fits the members treats the backlog alike.
func (r *ring) isSettledBy(members []routing.RingMember) bool {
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
	bindings := p.wanted.Filter(isMember).Objects
	slices.SortStableFunc(bindings, func(a, b definitions.Object) int { return rank[a.Binding().To()] - rank[b.Binding().To()] })
	p.wanted = p.wanted.With(bindings...)
	return len(bindings) == len(order)
}

// checkRings names the rings whose keys may part from their backlog.
func (p *Plan) checkRings() {
	for _, r := range p.prepared.rings {
		hasBacklog := slices.ContainsFunc(r.queues, func(q *manifest.Queue) bool { return q == nil || q.MessageCount > 0 })
		cause := "no API shows the order of its bindings, and the messages in the backup do not settle it"
		if len(p.before.BindingsFrom(r.key.Vhost, r.key.Name)) > 0 {
			cause = "the target has its bindings already, in an order that no API shows"
		} else if r.learned {
			continue
		}
		if hasBacklog {
			p.warn("%s may send a key to another queue than it did on the source: %s. "+
				"If the order of messages matters, let consumers drain its queues before publishers start", r.key, cause)
		}
	}
}

// orderedRings returns the exchanges whose bindings must be made one after another.
func (p *Prepared) orderedRings() map[definitions.Key]bool {
	ordered := map[definitions.Key]bool{}
	for _, r := range p.rings {
		ordered[r.key] = r.ordered
	}
	return ordered
}
