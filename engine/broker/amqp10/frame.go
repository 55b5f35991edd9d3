package amqp10

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// The descriptors of AMQP 1.0, parts 2.7, 3.4, 3.5 and 5.3.
const (
	heartbeatFrame = 0x00 // An empty frame has no descriptor.
	open           = 0x10
	begin          = 0x11
	attach         = 0x12
	flow           = 0x13
	transfer       = 0x14
	disposition    = 0x15
	detach         = 0x16
	end            = 0x17
	closing        = 0x18
	accepted       = 0x24
	rejected       = 0x25
	modified       = 0x27
	source         = 0x28
	target         = 0x29
	saslMechanisms = 0x40
	saslInit       = 0x41
	saslOutcome    = 0x44
)

// The positions of the fields that are read.
const (
	openMaxFrameSize, openIdleTimeout                        = 2, 4
	beginNextOutgoingID, beginIncomingWindow, beginHandleMax = 1, 2, 4
	attachSource, attachDeliveryCount                        = 5, 9
	flowNextIncomingID, flowIncomingWindow                   = 0, 1
	flowHandle, flowDeliveryCount, flowCredit                = 4, 5, 6
	transferDeliveryID, transferMore                         = 1, 5
	dispositionFirst, dispositionLast, dispositionState      = 1, 2, 4
	detachError                                              = 2
	mostFields                                               = 10
)

const (
	frameHeaderSize = 8
	amqpFrame       = 0
	saslFrame       = 1
	// maxFrameSize bounds the frames in both directions. A larger message takes several.
	maxFrameSize = 1 << 20
	minFrameSize = 512
)

var errMalformed = fmt.Errorf("%w: it sent a frame that is not AMQP 1.0. Check that nothing between here and the broker alters the traffic", broker.ErrAborted)

// frame borrows from its reader until the next frame is read.
type frame struct {
	kind    uint64
	fields  [mostFields]codec.Encoded
	payload []byte
}

type frameReader struct {
	in     io.Reader
	buffer []byte
	frame  frame
}

func (r *frameReader) next() (*frame, error) {
	header, err := r.read(frameHeaderSize)
	if err != nil {
		return nil, err
	}
	size, bodyAt := binary.BigEndian.Uint32(header), 4*uint32(header[4])
	if size > maxFrameSize || bodyAt < frameHeaderSize || bodyAt > size {
		return nil, errMalformed
	}
	body, err := r.read(int(size) - frameHeaderSize)
	if err != nil {
		return nil, err
	}
	f := &r.frame
	if body = body[bodyAt-frameHeaderSize:]; len(body) == 0 {
		*f = frame{kind: heartbeatFrame}
		return f, nil
	}
	var ok bool
	if f.kind, f.payload, ok = codec.Encoded(body).Composite(f.fields[:]); !ok {
		return nil, errMalformed
	}
	return f, nil
}

func (r *frameReader) read(n int) ([]byte, error) {
	r.buffer = slices.Grow(r.buffer[:0], n)[:n]
	if _, err := io.ReadFull(r.in, r.buffer); err != nil {
		return nil, fmt.Errorf("%w: %w", broker.ErrConnectionLost, err)
	}
	return r.buffer, nil
}

// appendFrame adds a frame on channel 0, which is that of the only session.
func appendFrame(dst []byte, kind byte, payload []byte, fields ...codec.Encoded) []byte {
	frameType := byte(amqpFrame)
	if kind == saslInit {
		frameType = saslFrame
	}
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, frameHeaderSize/4, frameType, 0, 0)
	if kind != heartbeatFrame {
		dst = append(codec.AppendComposite(dst, kind, fields...), payload...)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// terminus encodes a link's source or target.
func terminus(kind byte, address string) codec.Encoded {
	return codec.AppendComposite(nil, kind, codec.String(address))
}

func queueAddress(name string) string { return "/queues/" + escape(name) }

// routeAddress names the default exchange by the queue that the key leads to, as the broker has no other address for it.
func routeAddress(exchange, routingKey string) string {
	switch {
	case exchange == "":
		return queueAddress(routingKey)
	case routingKey == "":
		return "/exchanges/" + escape(exchange)
	default:
		return "/exchanges/" + escape(exchange) + "/" + escape(routingKey)
	}
}

// escape leaves only unreserved characters, since the broker refuses some that a URL's path may have.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }
