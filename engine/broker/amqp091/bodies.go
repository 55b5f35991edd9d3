package amqp091

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/bulk"
)

const (
	// A channel keeps a buffer of its own for bodies up to largeBody. Larger ones share a client's bodyBytes.
	largeBody = 1 << 20
	bodyBytes = 256 << 20
	// The broker closes a connection that is not read for 30 s, which costs a quorum queue's
	// messages a delivery. So after this wait a body is taken whatever the others take.
	bodyWait = 10 * time.Second
)

// borrowBody returns a buffer for a large body, once the client has room. Until then
// the socket is not read. The room is free again after giveBack, or when the channel ends.
func (ch *Channel) borrowBody(size int) (body []byte, giveBack func()) {
	room, share, arriving := ch.conn.Client.bodies, int64(min(size, bodyBytes)), &ch.conn.largeBodies
	admitted := room.TryAcquire(share)
	// A body that has begun on another channel cannot end while the connection waits.
	if arriving.Add(1) == 1 && !admitted {
		ctx, cancel := context.WithTimeout(ch.ended, bodyWait)
		defer cancel()
		admitted = room.Acquire(ctx, share) == nil
	}
	release := func() {
		if arriving.Add(-1); admitted {
			room.Release(share)
		}
	}
	buffer, stop := bulk.Get(size), context.AfterFunc(ch.ended, release)
	return buffer.Bytes, func() {
		if buffer.Free(); stop() {
			release()
		}
	}
}
