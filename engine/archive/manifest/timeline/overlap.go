package timeline

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// lookBack is how long before the chosen arrivals an [Overlap] looks for one that marks the end of a snapshot's older messages.
const lookBack = 10_000

// aroundSnapshot is the span of the chosen arrivals that may be in the snapshot too. There must be a snapshot.
func (c *Choice) aroundSnapshot() manifest.Range {
	return manifest.Range{First: c.Arrivals().First, Last: min(c.Snapshot.ReadAt.Last+Skew, c.To)}
}

// Overlap finds the messages that are in both a choice's snapshot and its arrivals. It is shown the
// arrivals first, and its memory grows with those alone.
//
// Messages have no identity, and equal content may be that of an older message. So an arrival counts as in the
// snapshot only if it came before the read, or if its match lies behind one that did: a queue keeps the order of
// messages of one priority, so nothing older follows that one. Any other is restored, as a repeat is better than a loss.
type Overlap struct {
	choice   *Choice
	copies   map[digest]*copies
	digester digester
	// place counts the snapshot's messages. lastOlder is, by priority, the place of the last that matches no arrival.
	place     int64
	lastOlder map[uint8]int64
}

// copies counts the messages with one content.
type copies struct {
	priority uint8
	// chosen are the arrivals around the snapshot, of which beforeRead were journaled before it began. earlier are those before them.
	chosen, beforeRead, earlier int64
	// first and last are places in the snapshot.
	inSnapshot, first, last int64
}

// NewOverlap starts the search for a choice that has a snapshot.
func (c *Choice) NewOverlap() *Overlap {
	return &Overlap{choice: c, copies: map[digest]*copies{}, lastOlder: map[uint8]int64{}}
}

// Span is that of the records which SeeRecord needs.
func (o *Overlap) Span() manifest.Range {
	span := o.choice.aroundSnapshot()
	span.First -= lookBack
	return span
}

// SeeRecord takes one of the queue's records in the journal.
func (o *Overlap) SeeRecord(m *message.Message) {
	if m.Kind == message.Depth || !Touches(arrival(m), o.Span()) {
		return
	}
	snapshot, chosen := o.choice.Snapshot, Touches(arrival(m), o.choice.aroundSnapshot())
	if (m.Kind == message.FromAMQP10) != (snapshot.Protocol == manifest.OverAMQP10) && snapshot.MessageCount > 0 {
		if chosen {
			o.choice.mayRepeat++ // The snapshot would have it in the other protocol's encoding.
		}
		return
	}
	key := o.digester.of(m)
	count := o.copies[key]
	if count == nil {
		count = &copies{priority: priorityOf(m)}
		o.copies[key] = count
	}
	if !chosen {
		count.earlier++
	} else if count.chosen++; m.CapturedAt < snapshot.ReadAt.First {
		count.beforeRead++
	}
}

// Possible reports whether anything arrived around the snapshot, which must then be read.
func (o *Overlap) Possible() bool {
	for _, count := range o.copies {
		if count.chosen > 0 {
			return true
		}
	}
	return false
}

// SeeSnapshot takes the snapshot's messages, in order.
func (o *Overlap) SeeSnapshot(m *message.Message) {
	o.place++
	if count := o.copies[o.digester.of(m)]; count != nil {
		count.inSnapshot, count.first, count.last = count.inSnapshot+1, cmp.Or(count.first, o.place), o.place
	} else {
		o.lastOlder[priorityOf(m)] = o.place
	}
}

// Remove takes the overlap out of the choice's arrivals.
func (o *Overlap) Remove() {
	// newFrom is, by priority, the place from which the snapshot has nothing but arrivals.
	newFrom := map[uint8]int64{}
	for _, count := range o.copies {
		if count.earlier+count.beforeRead > 0 && count.last > o.lastOlder[count.priority] {
			newFrom[count.priority] = min(cmp.Or(newFrom[count.priority], count.last), count.last)
		}
	}
	o.choice.repeated = map[digest]int64{}
	for key, count := range o.copies {
		possible, certain := min(count.inSnapshot, count.chosen), min(count.inSnapshot, count.beforeRead)
		if from := newFrom[count.priority]; from != 0 && count.first >= from {
			certain = max(certain, min(count.inSnapshot-count.earlier, possible))
		}
		if o.choice.mayRepeat += possible - certain; certain > 0 {
			o.choice.repeated[key] = certain
		}
	}
}

func priorityOf(m *message.Message) (priority uint8) {
	if m.Kind == message.FromAMQP10 {
		priority, _ = amqp10.ParseQueued(m.Body).Priority()
	} else if properties, err := content.Parse(m.Properties); err == nil {
		priority, _ = properties.Octet(content.Priority)
	}
	return priority
}

type digest [16]byte

var seed = maphash.MakeSeed()

// digester identifies a message by what its publisher sent, in buffers that it reuses.
type digester struct {
	head    []byte
	headers content.Table
}

func (d *digester) of(m *message.Message) (sum digest) {
	if m.Kind == message.FromAMQP10 {
		binary.BigEndian.PutUint64(sum[:], amqp10.ParseQueued(m.Body).Digest(seed))
		return sum
	}
	d.head = appendField(appendField(d.head[:0], m.Exchange), m.RoutingKey)
	if properties, err := content.Parse(m.Properties); err != nil {
		d.head = appendField(d.head, m.Properties)
	} else {
		d.headers = properties.RemoveCounters(d.headers)
		// The broker may sort the headers when it adds a counter.
		var headers [][]byte
		for name, value := range properties.Headers().All() {
			headers = append(headers, appendField(append(appendField(nil, name), byte(value.Kind)), value.Data))
		}
		slices.SortFunc(headers, bytes.Compare)
		properties.Remove(content.Headers)
		d.head = appendField(properties.Append(d.head), slices.Concat(headers...))
	}
	hash := sha256.New()
	hash.Write(d.head)
	hash.Write(m.Body)
	return digest(hash.Sum(nil))
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}
