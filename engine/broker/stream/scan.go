package stream

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// scanCredit is how many chunks a scan asks for at a time.
	scanCredit = 1024
	// A busy stream's last chunk is delivered only once a majority has it.
	commitTimeout = time.Second
	commitPoll    = 20 * time.Millisecond
)

// boundsAtReplica is for a node without statistics, which can report only on its own replica.
func (c *Client) boundsAtReplica(ctx context.Context, stream string) (Status, error) {
	conn, err := c.subscribeAtReplica(ctx, subscription{stream: stream})
	if err != nil {
		return Status{}, err
	}
	defer conn.close()
	if _, err := conn.call(newRequest(unsubscribe).soleID()); err != nil {
		return Status{}, err
	}
	return conn.scanBounds(stream)
}

// scanBounds finds a stream's bounds on RabbitMQ 3.10, by looking at its first and last chunks.
func (c *conn) scanBounds(stream string) (Status, error) {
	first, err := c.scan(subscription{stream: stream, credit: 1})
	if err != nil || first == noChunk {
		return Status{Empty: err == nil}, err
	}
	last, err := c.scan(subscription{stream: stream, from: lastMessages, credit: scanCredit})
	if err == nil && last == noChunk {
		// The stream's last messages are not committed yet, or it has none. Only a full scan tells which.
		last, err = c.scan(subscription{stream: stream, credit: scanCredit})
	}
	return Status{First: first, LastChunk: last}, err
}

// scan returns where the last chunk starts that the node delivers, or noChunk.
// With scanCredit it goes on to the stream's committed end.
func (c *conn) scan(s subscription) (last int64, err error) {
	if err := c.subscribe(s); err != nil {
		return 0, err
	}
	chunk := Chunk{stream: s.stream, First: noChunk}
	for {
		var delivered int
		_, err := wait.Until(c.ctx, commitTimeout, commitPoll, func() (_ bool, err error) {
			delivered, err = c.drain(&chunk)
			return s.from != lastMessages || chunk.First != noChunk, err
		})
		if err != nil {
			return 0, err
		}
		if delivered < scanCredit {
			_, err := c.call(newRequest(unsubscribe).soleID())
			return chunk.First, err
		}
		if err := c.send(newFrame(credit).soleID().uint16(scanCredit)); err != nil {
			return 0, err
		}
	}
}

// drain makes a request, which the node answers only after it has delivered all
// that it has credit for. It leaves the last delivery in chunk.
func (c *conn) drain(chunk *Chunk) (delivered int, err error) {
	if err := c.send(newRequest(queryMetadata).uint32(0)); err != nil {
		return 0, err
	}
	for {
		in, err := c.receive()
		if err != nil || in.key == queryMetadata|responseBit {
			return delivered, err
		}
		if in.key == deliver {
			if err := chunk.parseDelivery(&in); err != nil {
				return 0, err
			}
			delivered++
		}
	}
}
