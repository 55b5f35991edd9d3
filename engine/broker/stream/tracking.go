package stream

import "terraform-provider-rabbitmqbackup/engine/internal/wire"

// sequenceTracking tags a named publisher's last number among the broker's records.
const sequenceTracking = 0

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

// Sequence returns the named publisher's last number as the chunk records it,
// or 0. A chunk of entries records its own. A snapshot of the broker's records
// has that of the next chunk, which then does not, or else an earlier one's.
func (c *Chunk) Sequence(publisher string) (number int64, earlier bool) {
	f := wire.Cursor{Rest: c.trailer}
	if c.kind == snapshotChunk {
		f.Rest = c.data
		f.Take(sizePrefix)
	}
	for len(f.Rest) > 0 {
		if t := c.readTracking(&f); t.kind == sequenceTracking && string(t.name) == publisher {
			return t.value, t.chunk < c.First
		}
	}
	return 0, false
}
