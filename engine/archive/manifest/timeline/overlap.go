package timeline

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// AroundSnapshot is the span of the chosen arrivals that may be in the snapshot too. There must be a snapshot.
func (c *Choice) AroundSnapshot() manifest.Range {
	return manifest.Range{First: c.Arrivals().First, Last: min(c.Snapshot.ReadAt.Last+Skew, c.To)}
}

// Overlap finds the messages that are in both a choice's snapshot and its arrivals. Messages have no
// identity, so it counts each content. It is shown the arrivals first, and its memory grows with those alone.
type Overlap struct {
	choice   *Choice
	copies   map[digest]copies
	digester digester
}

type copies struct{ arrived, arrivedBeforeRead, inSnapshot int64 }

// NewOverlap starts the search for a choice that has a snapshot.
func (c *Choice) NewOverlap() *Overlap { return &Overlap{choice: c, copies: map[digest]copies{}} }

// SeeRecord takes one of the queue's records in the journal.
func (o *Overlap) SeeRecord(m *message.Message) {
	if m.Kind == message.Depth || !Touches(arrival(m), o.choice.AroundSnapshot()) {
		return
	}
	key := o.digester.of(m)
	count := o.copies[key]
	if count.arrived++; m.CapturedAt < o.choice.Snapshot.ReadAt.First {
		count.arrivedBeforeRead++
	}
	if (m.Kind == message.FromAMQP10) != (o.choice.Snapshot.Protocol == manifest.OverAMQP10) && o.choice.Snapshot.MessageCount > 0 {
		o.choice.mayRepeat++ // The snapshot would have it in the other protocol's encoding.
		return
	}
	o.copies[key] = count
}

// Possible reports whether anything arrived around the snapshot, which must then be read.
func (o *Overlap) Possible() bool { return len(o.copies) > 0 }

// SeeSnapshot takes one of the snapshot's messages.
func (o *Overlap) SeeSnapshot(m *message.Message) {
	key := o.digester.of(m)
	if count, arrived := o.copies[key]; arrived {
		count.inSnapshot++
		o.copies[key] = count
	}
}

// Remove takes the overlap out of the choice's arrivals.
func (o *Overlap) Remove() {
	o.choice.repeated = map[digest]int64{}
	for key, count := range o.copies {
		repeated := count.inSnapshot
		// The queue has older messages with this content, so a match proves nothing. A repeat is better than a loss.
		if count.inSnapshot > count.arrived {
			repeated = count.arrivedBeforeRead
			o.choice.mayRepeat += count.arrived - repeated
		}
		if repeated > 0 {
			o.choice.repeated[key] = repeated
		}
	}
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
