package stream

import (
	"context"
)

func frameFor(entrySize int64) int { return publishHeaderSize + entryOverhead + int(entrySize) }

// Takes reports whether the broker takes entries of the given size. AMQP lets
// in larger ones than fit the frames that the broker offers. Some versions
// agree to a client's larger frame size and others do not, without saying so;
// a frame from a publisher that was never declared tells which, and stores nothing.
func (c *Client) Takes(ctx context.Context, size int64) (bool, error) {
	if takes, err := c.tryFrame(ctx, size); takes || err != nil {
		return takes, err
	}
	// A refusal can look like a dropped connection, so it has to happen twice.
	return c.tryFrame(ctx, size)
}

func (c *Client) tryFrame(ctx context.Context, size int64) (bool, error) {
	conn, err := c.dial(ctx, frameFor(size))
	if err != nil {
		return false, err
	}
	defer conn.close()
	if conn.frameMax == 0 || frameFor(size) <= conn.frameMax {
		return true, nil
	}
	if err = conn.send(newFrame(publish).soleID().uint32(1).int64(0).bytes(make([]byte, conn.frameMax-publishHeaderSize))); err == nil {
		_, err = conn.await(publishError)
	}
	return err == nil, context.Cause(ctx)
}
