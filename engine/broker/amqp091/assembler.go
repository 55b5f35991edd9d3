package amqp091

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// delivery is a message from the broker, with how it came.
type delivery struct {
	message.Message

	tag         uint64
	redelivered bool
	returned    bool
}

// listener hears one channel's traffic, in wire order, on the connection's
// reading goroutine. Any function may be nil.
type listener struct {
	message  func(*delivery)
	getEmpty func()
	confirm  func(tag uint64, multiple, accepted bool)
}

// assembler puts one channel's frames together, in buffers that it reuses.
type assembler struct {
	listener

	current  delivery
	bodySize int
	parts    []byte
}

func (a *assembler) take(kind byte, m method, payload *wire.Cursor) bool {
	switch kind {
	case frameMethod:
		return a.takeMethod(m, payload)
	case frameHeader:
		payload.Take(4)
		size := payload.Uint64()
		if size > maxBodySize {
			payload.Short = true
			return true
		}
		a.bodySize, a.parts = int(size), a.parts[:0]
		a.current.Properties = append(a.current.Properties[:0], payload.Rest...)
		if size == 0 {
			a.finish(nil)
		}
	case frameBody:
		a.takeBody(payload.Rest)
	default:
		return false
	}
	return true
}

func (a *assembler) takeMethod(m method, payload *wire.Cursor) bool {
	switch m {
	case basicDeliver, basicGetOK:
		if m == basicDeliver {
			payload.Prefixed(1)
		}
		a.current.tag, a.current.redelivered, a.current.returned = payload.Uint64(), payload.Uint8()&1 != 0, false
		a.takeRoute(payload)
	case basicReturn:
		payload.Take(2)
		payload.Prefixed(1)
		a.current.returned = true
		a.takeRoute(payload)
	case basicGetEmpty:
		if a.getEmpty != nil {
			a.getEmpty()
		}
	case basicAck, basicNack:
		if tag, multiple := payload.Uint64(), payload.Uint8()&1 != 0; a.confirm != nil && !payload.Short {
			a.confirm(tag, multiple, m == basicAck)
		}
	default:
		return false
	}
	return true
}

func (a *assembler) takeRoute(payload *wire.Cursor) {
	a.current.Exchange = append(a.current.Exchange[:0], payload.Prefixed(1)...)
	a.current.RoutingKey = append(a.current.RoutingKey[:0], payload.Prefixed(1)...)
}

func (a *assembler) takeBody(part []byte) {
	if len(part) == a.bodySize {
		a.finish(part)
		return
	}
	a.parts = append(slices.Grow(a.parts, max(0, a.bodySize-len(a.parts))), part...)
	if len(a.parts) == a.bodySize {
		a.finish(a.parts)
	}
}

func (a *assembler) finish(body []byte) {
	if a.current.Body = body; a.message != nil {
		a.message(&a.current)
	}
}
