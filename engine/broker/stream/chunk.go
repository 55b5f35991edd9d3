package stream

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

const (
	chunkMagic    = 0x5
	userChunk     = 0
	snapshotChunk = 2
	subBatchBit   = 0x80
)

// Chunk is the unit in which a stream is stored, stamped and checksummed. It is
// valid until the function that was given it returns.
type Chunk struct {
	// First is the first offset that the chunk takes up, and Next the one after its last.
	First, Next int64
	// StoredAt is when the broker wrote it, in milliseconds since the epoch.
	StoredAt int64
	// Filtered says that its publishers gave filter values. The broker keeps only a digest of those.
	Filtered bool
	// Lag is about how many offsets the stream has after this chunk.
	Lag int64

	stream        string
	kind          uint8
	entries       int
	data, trailer []byte
	inflater      inflater
}

// parse reads a chunk and verifies its checksum.
func (c *Chunk) parse(raw []byte) error {
	f := wire.Cursor{Rest: raw}
	magic := f.Uint8() >> 4
	c.kind, c.entries = f.Uint8(), int(f.Uint16())
	records := int64(f.Uint32())
	c.StoredAt = f.Int64()
	f.Take(8) // The leader's epoch.
	first := f.Int64()
	checksum, dataSize := f.Uint32(), f.Uint32()
	f.Take(4) // The trailer's size.
	c.Filtered = f.Uint8() > 0
	f.Take(3)
	if f.Short || magic != chunkMagic || first < 0 || first > math.MaxInt64-records {
		return c.corrupt(c.Next, errors.New("malformed header"))
	}

	c.First, c.Next = first, first+records
	c.data, c.trailer = f.Take(dataSize), f.Rest
	switch {
	case f.Short:
		return c.corrupt(first, errors.New("cut short"))
	case crc32.ChecksumIEEE(c.data) != checksum:
		return c.corrupt(first, errors.New("CRC mismatch"))
	case c.kind != userChunk && !c.isTracking():
		return c.corrupt(first, errors.New("its contents do not match its kind"))
	}
	return nil
}

// Messages returns how many messages the chunk holds. A chunk that only records consumers'
// offsets takes up an offset, but holds none.
func (c *Chunk) Messages() int64 {
	if c.kind != userChunk {
		return 0
	}
	return c.Next - c.First
}

// Each passes every message to visit, with sub-batches unpacked. The bytes are
// valid until visit returns.
func (c *Chunk) Each(visit func(offset int64, entry []byte) error) error {
	if c.kind != userChunk {
		return nil
	}
	f, offset := wire.Cursor{Rest: c.data}, c.First
	for range c.entries {
		if len(f.Rest) == 0 || f.Rest[0]&subBatchBit == 0 {
			if err := c.visitNext(&f, &offset, visit); err != nil {
				return err
			}
		} else if err := c.visitSubBatch(&f, &offset, visit); err != nil {
			return err
		}
	}
	if len(f.Rest) > 0 || offset != c.Next {
		return c.corrupt(offset, errors.New("its entries do not match its header"))
	}
	return nil
}

func (c *Chunk) visitNext(f *wire.Cursor, offset *int64, visit func(int64, []byte) error) error {
	entry := f.Prefixed(4)
	if f.Short || *offset >= c.Next {
		return c.corrupt(*offset, errors.New("an entry runs past the end"))
	}
	*offset++
	return visit(*offset-1, entry)
}

func (c *Chunk) visitSubBatch(f *wire.Cursor, offset *int64, visit func(int64, []byte) error) error {
	codec, count := compression(f.Uint8()>>4&0x7), f.Uint16()
	f.Take(4) // The inflated size is the publisher's claim, which nothing has checked.
	packed := f.Prefixed(4)
	if f.Short {
		return c.corrupt(*offset, errors.New("a sub-batch runs past the end"))
	}
	unpacked, err := c.inflater.inflate(codec, packed)
	if err != nil {
		return c.corrupt(*offset, fmt.Errorf("could not decompress a sub-batch: %w", err))
	}
	batch := wire.Cursor{Rest: unpacked}
	for range count {
		if err := c.visitNext(&batch, offset, visit); err != nil {
			return err
		}
	}
	if len(batch.Rest) > 0 {
		return c.corrupt(*offset, errors.New("a sub-batch holds more than it declares"))
	}
	return nil
}

func (c *Chunk) corrupt(offset int64, cause error) error {
	return fmt.Errorf("stream %q, offset %d: %w: %w. Check the disk and the log of the node that has this replica", c.stream, offset, ErrCorrupt, cause)
}
