package stream

import (
	"bytes"
	"iter"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

// The kinds of the broker's records.
const (
	sequenceTracking = 0
	offsetTracking   = 1
)

// channelPrefix begins the names under which the broker's own AMQP channels
// publish, which are Erlang process ids.
const channelPrefix = "<0."

// tracking is one of the broker's own records: a publisher's last number or a
// consumer's offset.
type tracking struct {
	kind  uint8
	name  []byte
	value int64
	// chunk is where a snapshot says that a publisher's last entry was written.
	chunk int64
}

func (c *Chunk) readTracking(f *wire.Cursor) tracking {
	t := tracking{kind: f.Uint8(), name: f.Prefixed(1), chunk: c.First}
	if t.kind == sequenceTracking && c.kind == snapshotChunk {
		t.chunk = f.Int64()
	}
	t.value = f.Int64()
	return t
}

// isTracking reports whether the chunk holds the broker's records and nothing
// else. No checksum covers its kind, which could hide messages.
func (c *Chunk) isTracking() bool {
	entry := wire.Cursor{Rest: c.data}
	records := wire.Cursor{Rest: entry.Prefixed(4)}
	for len(records.Rest) > 0 && !records.Short {
		c.readTracking(&records)
	}
	return c.kind <= snapshotChunk && c.Next == c.First+1 && len(entry.Rest) == 0 && !entry.Short && !records.Short
}

// records yields the broker's records: a trailer's, or those that fill a chunk.
func (c *Chunk) records(yield func(tracking) bool) {
	f := wire.Cursor{Rest: c.trailer}
	if c.kind != userChunk {
		f.Rest = c.data
		f.Take(sizePrefix)
	}
	for len(f.Rest) > 0 {
		if t := c.readTracking(&f); f.Short || !yield(t) {
			return
		}
	}
}

// Sequence returns the named publisher's last number as the chunk records it,
// or 0. A chunk of entries records its own number. A snapshot has the number of
// the next chunk, which then records none, or else the number of an earlier chunk.
func (c *Chunk) Sequence(publisher string) (number int64, earlier bool) {
	for t := range c.records {
		if t.kind == sequenceTracking && string(t.name) == publisher {
			return t.value, t.chunk < c.First
		}
	}
	return 0, false
}

// StoredOffsets yields the consumers' offsets that the chunk records. Each of a
// stream's files begins with a snapshot, so a whole read finds every offset.
func (c *Chunk) StoredOffsets() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for t := range c.records {
			if t.kind == offsetTracking && !yield(string(t.name), t.value) {
				return
			}
		}
	}
}

// Publishers yields the named publishers that the chunk records, with their last publishing ids.
func (c *Chunk) Publishers() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for t := range c.records {
			if t.kind == sequenceTracking && !bytes.HasPrefix(t.name, []byte(channelPrefix)) && !yield(string(t.name), t.value) {
				return
			}
		}
	}
}
