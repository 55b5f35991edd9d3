package stream

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

const (
	heartbeatSeconds = 20
	// This is four times as often as the broker asks, because a busy machine is late with timers.
	heartbeatEvery = heartbeatSeconds * time.Second / 4
	silenceLimit   = 3 * heartbeatSeconds * time.Second
	closeTimeout   = time.Second

	readBufferSize = 128 << 10
	// The broker sends a chunk whole, whatever frame size was agreed.
	maxChunkSize = 1 << 30
	// A buffer grown past this for one chunk is not kept for the next.
	maxKeptBuffer = 64 << 20
)

// conn is a connection for one subscription or one publisher. One goroutine
// reads it; any may write.
type conn struct {
	// ctx ends the connection when it is done.
	ctx context.Context
	// transport is the socket, or TLS over the socket.
	transport net.Conn
	// abort closes the socket at once, and ends alive.
	abort func()
	alive context.Context

	reader *bufio.Reader
	// large is for a frame that reader cannot hold.
	large []byte
	// outlines means that large chunks are read without their entries.
	outlines  bool
	readLimit uint32
	writing   sync.Mutex

	// roundTrip is the time to the broker and back, once subscribed.
	roundTrip time.Duration
	// node is the address that the node advertises.
	node string
	// version is the node's release.
	version broker.Version
	// frameMax is the largest frame that the broker offered to take; 0 is any.
	frameMax int
}

// socket fails a read when the broker has been silent for too long. Time that
// the caller spends between reads does not count.
type socket struct{ net.Conn }

func (s socket) Read(p []byte) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

func (c *conn) send(f frame) error {
	binary.BigEndian.PutUint32(f, uint32(len(f)-sizePrefix))
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.transport.Write(f)
	return c.lost(err)
}

// incoming is a frame from the broker. It is valid until the next is read.
type incoming struct {
	wire.Cursor

	key, version uint16
}

// receive returns the next frame, or the broker's reason to end the work.
func (c *conn) receive() (incoming, error) {
	payload, err := c.readPayload()
	if err != nil {
		return incoming{}, c.lost(err)
	}
	in := incoming{Cursor: wire.Cursor{Rest: payload}}
	in.key, in.version = in.Uint16(), in.Uint16()
	switch in.key {
	case metadataUpdate:
		return in, refusal(in.Uint16())
	case closeConnection:
		in.Uint32()
		if code := in.Uint16(); code == codeFrameTooLarge {
			return in, refusal(code)
		}
		return in, fmt.Errorf("%w: the broker says %q", broker.ErrConnectionLost, readString(&in.Cursor))
	}
	return in, nil
}

func (c *conn) readPayload() ([]byte, error) {
	prefix, err := c.reader.Peek(sizePrefix)
	if err != nil {
		return nil, err
	}
	declared := binary.BigEndian.Uint32(prefix)
	if declared > c.readLimit {
		return nil, fmt.Errorf("a frame claims to have %d bytes, so %w", declared, errMalformedFrame)
	}
	size := sizePrefix + int(declared)
	if cap(c.large) > maxKeptBuffer {
		c.large = nil
	}
	if size > c.reader.Size() {
		if c.outlines && c.isEntries() {
			return c.readOutline(size)
		}
		if size > cap(c.large) {
			c.large = make([]byte, size+size/8)
		}
		_, err := io.ReadFull(c.reader, c.large[:size])
		return c.large[sizePrefix:size], err
	}
	whole, err := c.reader.Peek(size)
	if err != nil {
		return nil, err
	}
	_, err = c.reader.Discard(size)
	return whole[sizePrefix:], err
}

// await reads up to the frame with the given key.
func (c *conn) await(key uint16) (incoming, error) {
	for began := time.Now(); time.Since(began) < silenceLimit; {
		if in, err := c.receive(); err != nil || in.key == key {
			return in, err
		}
	}
	return incoming{}, fmt.Errorf("%w: the stream port did not answer in %v. Check the broker's health and the network", broker.ErrConnectionLost, silenceLimit)
}

// call makes a request, and returns what follows the response code.
func (c *conn) call(request frame) (*wire.Cursor, error) {
	if err := c.send(request); err != nil {
		return nil, err
	}
	in, err := c.await(binary.BigEndian.Uint16(request[sizePrefix:]) | responseBit)
	if err != nil {
		return nil, err
	}
	in.Uint32()
	if code := in.Uint16(); code != codeOK {
		return nil, refusal(code)
	}
	return &in.Cursor, nil
}

func (c *conn) sendHeartbeats() {
	for wait.For(c.alive, heartbeatEvery) == nil {
		_ = c.send(newFrame(heartbeat)) // The next read reports the failure.
	}
}

// close tells the broker first, so that the broker logs no warning. It does not wait long.
func (c *conn) close() {
	defer c.abort()
	defer time.AfterFunc(closeTimeout, c.abort).Stop()
	_, _ = c.call(closeRequest())
}

func closeRequest() frame { return newRequest(closeConnection).uint16(codeOK).string("OK") }

// lost classifies a socket's error.
func (c *conn) lost(err error) error {
	switch {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	default:
		return fmt.Errorf("%w: %w", broker.ErrConnectionLost, err)
	}
}
