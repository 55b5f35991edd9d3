package amqp091

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

const (
	readBufferSize = 256 << 10
	// RabbitMQ does not split a content header, so a header can exceed the agreed frame size.
	maxFrameSize = 64 << 20
	// RabbitMQ cannot be configured to take more.
	maxBodySize = 512 << 20
)

var errMalformedFrame = errors.New("received a malformed AMQP frame")

// tap sits between the socket and amqp091-go. The library keeps the handshake,
// heartbeats and requests; messages and confirms are taken out before it sees
// them. That keeps properties byte for byte, keeps returns and confirms in wire
// order, and costs no allocation per message.
type tap struct {
	net.Conn

	reader *bufio.Reader
	// forward is what the library has yet to read of the current frame.
	forward []byte
	// maxSilence is how long the socket may be silent, in nanoseconds; 0 is no limit.
	maxSilence atomic.Int64
	// lastOpened is the newest channel's number, which the library does not tell.
	lastOpened atomic.Uint32
	assemblers sync.Map // channel number to *assembler
}

func newTap(socket net.Conn) *tap {
	t := &tap{Conn: socket}
	t.reader = bufio.NewReaderSize(deadlineReader{t}, readBufferSize)
	return t
}

// SetReadDeadline takes the library's deadline as a length of silence: the
// library renews the deadline on each frame that it sees, but it sees few frames.
func (t *tap) SetReadDeadline(deadline time.Time) error {
	// This is twice what the library allows, because a broker under load is late with heartbeats.
	t.maxSilence.Store(2 * int64(time.Until(deadline)))
	return nil
}

type deadlineReader struct{ *tap }

func (r deadlineReader) Read(p []byte) (int, error) {
	if maxSilence := r.maxSilence.Load(); maxSilence > 0 {
		if err := r.Conn.SetReadDeadline(time.Now().Add(time.Duration(maxSilence))); err != nil {
			return 0, err
		}
	}
	return r.Conn.Read(p)
}

// Read gives the library its frames, and passes the other frames to the assemblers.
func (t *tap) Read(p []byte) (int, error) {
	for len(t.forward) == 0 {
		frame, err := t.nextFrame()
		if err != nil {
			return 0, err
		}
		taken, err := t.divert(frame)
		if err != nil {
			return 0, err
		}
		if !taken {
			t.forward = frame
		}
	}
	n := copy(p, t.forward)
	t.forward = t.forward[n:]
	return n, nil
}

// nextFrame returns a whole frame, valid until the next call.
func (t *tap) nextFrame() ([]byte, error) {
	prefix, err := t.reader.Peek(framePrefixSize)
	if err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[3:])) + frameOverhead
	switch {
	case size > maxFrameSize:
		return nil, fmt.Errorf("%w of %d bytes", errMalformedFrame, size)
	case size > readBufferSize:
		frame := make([]byte, size)
		_, err := io.ReadFull(t.reader, frame)
		return frame, err
	}
	frame, err := t.reader.Peek(int(size))
	if err != nil {
		return nil, err
	}
	_, err = t.reader.Discard(len(frame))
	return frame, err
}

func (t *tap) divert(frame []byte) (taken bool, err error) {
	if frame[len(frame)-1] != frameEnd {
		return false, errMalformedFrame
	}
	kind, channel := frame[0], binary.BigEndian.Uint16(frame[1:])
	payload := wire.Cursor{Rest: frame[framePrefixSize : len(frame)-1]}
	var m method
	if kind == frameMethod {
		if m = method(payload.Uint32()); m == channelOpenOK {
			t.lastOpened.Store(uint32(channel))
			t.assemblers.Delete(channel)
		}
	}
	found, _ := t.assemblers.Load(channel)
	a, tapped := found.(*assembler)
	if !tapped {
		return false, nil
	}
	if taken = a.take(kind, m, &payload); payload.Short {
		return false, errMalformedFrame
	}
	return taken, nil
}
