package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// Forever is the end of a read that follows the stream.
const Forever = math.MaxInt64

const (
	lastSpecification   = 2
	offsetSpecification = 4
	// lastMessages stands in place of an offset for the last chunk that has messages.
	lastMessages = -1
	// Version 2 of a delivery tells how far the stream goes.
	deliverVersion = 2
)

// Read passes visit each chunk, from the chunk that holds offset from, or the
// oldest that is left, to the chunk that holds offset through. Chunks without
// messages are passed too, so offsets never jump unless retention removed them.
func (c *Client) Read(ctx context.Context, stream string, from, through int64, visit func(*Chunk) error) error {
	conn, err := c.subscribeAtReplica(ctx, subscription{stream: stream, from: from, credit: minCredit})
	if err != nil {
		return err
	}
	defer conn.close()

	chunk := Chunk{stream: stream, Next: from}
	budget := newCreditBudget(conn.roundTrip)
	for {
		if err := conn.receiveChunk(&chunk, through != Forever); err != nil {
			return err
		}
		if err := visit(&chunk); err != nil || chunk.Next > through {
			return err
		}
		if more := budget.spend(len(chunk.data)); more > 0 {
			if err := conn.send(newFrame(credit).soleID().uint16(more)); err != nil {
				return err
			}
		}
	}
}

// Span returns how many offsets lie between a stream's oldest and its end.
func (c *Client) Span(ctx context.Context, stream string) (span int64, err error) {
	status, err := c.Status(ctx, stream, nil)
	if err != nil || status.Empty {
		return 0, err
	}
	err = c.Outline(ctx, stream, status.LastChunk, func(chunk *Chunk) error {
		span = chunk.Next - status.First
		return nil
	})
	return span, err
}

type subscription struct {
	stream string
	from   int64
	credit uint16
}

func (c *conn) subscribe(s subscription) error {
	began := time.Now()
	if _, err := c.exchangeVersions(); err != nil {
		return err
	}
	c.roundTrip = time.Since(began)
	request := newRequest(subscribe).soleID().string(s.stream)
	if s.from == lastMessages {
		request = request.uint16(lastSpecification)
	} else {
		request = request.uint16(offsetSpecification).int64(s.from)
	}
	_, err := c.call(request.uint16(s.credit).uint32(1).string("chunk_selector").string("all"))
	return err
}

// receiveChunk waits for the next chunk: for ever, unless it is known to exist.
func (c *conn) receiveChunk(chunk *Chunk, exists bool) error {
	var idleSince time.Time
	for {
		in, err := c.receive()
		switch {
		case errors.Is(err, errMalformedFrame):
			return chunk.corrupt(chunk.Next, fmt.Errorf("its size is wrong, or past the limit of %d GiB", maxChunkSize>>30))
		case err != nil:
			return err
		case in.key == deliver:
			return chunk.parseDelivery(&in)
		case idleSince.IsZero():
			idleSince = time.Now()
		case exists && time.Since(idleSince) > silenceLimit:
			return fmt.Errorf("%w: offset %d is written, but a majority of the replicas do not have it. Start the nodes that are down", broker.ErrUnavailable, chunk.Next)
		}
	}
}

func (c *Chunk) parseDelivery(in *incoming) error {
	in.Uint8()
	var committed int64
	if in.version == deliverVersion {
		committed = in.Int64()
	}
	err := c.parse(in.Rest)
	c.Lag = max(0, committed+1-c.Next)
	return err
}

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
