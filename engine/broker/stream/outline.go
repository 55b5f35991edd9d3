package stream

import (
	"context"
	"encoding/binary"
	"io"
	"slices"
)

// Where things are in a delivery's frame, and in the chunk header that ends its head.
const (
	deliveryHeadSize = sizePrefix + 2 + 2 + 1 + 8 + chunkHeaderSize
	chunkHeaderSize  = 48
	chunkKindAt      = 1
	chunkChecksumAt  = 32
	chunkDataSizeAt  = 36
)

// Outline passes visit the chunk that holds offset, or the oldest that is left. It
// keeps no large chunk's entries in memory, so visit must not call [Chunk.Each].
func (c *Client) Outline(ctx context.Context, stream string, offset int64, visit func(*Chunk) error) error {
	conn, err := c.subscribeAtReplica(ctx, subscription{stream: stream, from: offset, credit: 1})
	if err != nil {
		return err
	}
	defer conn.close()
	conn.outlines = true

	chunk := Chunk{stream: stream, Next: offset}
	if err := conn.receiveChunk(&chunk, true); err != nil {
		return err
	}
	return visit(&chunk)
}

// isEntries reports whether the next frame, a large one, delivers a chunk of entries.
func (c *conn) isEntries() bool {
	head, err := c.reader.Peek(deliveryHeadSize)
	return err == nil && binary.BigEndian.Uint32(head[sizePrefix:]) == deliver<<16|deliverVersion &&
		head[deliveryHeadSize-chunkHeaderSize+chunkKindAt] == userChunk
}

// readOutline returns such a frame's payload as if its chunk had no data.
func (c *conn) readOutline(size int) ([]byte, error) {
	outline := make([]byte, deliveryHeadSize)
	if _, err := io.ReadFull(c.reader, outline); err != nil {
		return nil, err
	}
	header := outline[deliveryHeadSize-chunkHeaderSize:]
	dataSize := int(binary.BigEndian.Uint32(header[chunkDataSizeAt:]))
	clear(header[chunkChecksumAt : chunkDataSizeAt+4])
	if dataSize > size-deliveryHeadSize {
		return nil, errMalformedFrame
	}
	if _, err := c.reader.Discard(dataSize); err != nil {
		return nil, err
	}
	trailer := make([]byte, size-deliveryHeadSize-dataSize)
	_, err := io.ReadFull(c.reader, trailer)
	return slices.Concat(outline[sizePrefix:], trailer), err
}
