package amqp091

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// Delivery is a message from the broker. It is valid until the listener returns.
type Delivery struct {
	message.Message
	Receipt

	Redelivered bool
}

// Receipt identifies a delivery, to acknowledge it later.
type Receipt struct {
	Channel *Channel
	Tag     uint64
}

// Listener gets one channel's traffic, in wire order. Its functions run on the
// connection's reading goroutine, so they must not wait for that connection. Any may be nil.
type Listener struct {
	// OnDelivery also gets the messages that the broker returns as unroutable.
	OnDelivery func(*Delivery)
	OnGetEmpty func()
	onConfirm  func(tag uint64, multiple, accepted bool)
}

// assembler puts one channel's frames together, in buffers that it reuses.
type assembler struct {
	Listener

	current  Delivery
	bodySize int
	parts    []byte
	// giveBack is set while parts is borrowed.
	giveBack func()
}

func newAssembler(ch *Channel, l Listener) *assembler {
	return &assembler{Listener: l, current: Delivery{Message: message.Message{Kind: message.FromQueue}, Receipt: Receipt{Channel: ch}}}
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
		a.current.Tag, a.current.Redelivered = payload.Uint64(), payload.Uint8()&1 != 0
		a.takeRoute(payload)
	case basicReturn:
		payload.Take(2)
		payload.Prefixed(1)
		a.takeRoute(payload)
	case basicQosOK:
		return a.current.Channel.qosUnanswered.CompareAndSwap(true, false)
	case basicGetEmpty:
		if a.OnGetEmpty != nil {
			a.OnGetEmpty()
		}
	case basicAck, basicNack:
		if tag, multiple := payload.Uint64(), payload.Uint8()&1 != 0; a.onConfirm != nil && !payload.Short {
			a.onConfirm(tag, multiple, m == basicAck)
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
	if a.bodySize > largeBody && a.giveBack == nil {
		a.parts, a.giveBack = a.current.Channel.borrowBody(a.bodySize)
	}
	a.parts = append(slices.Grow(a.parts, max(0, a.bodySize-len(a.parts))), part...)
	if len(a.parts) == a.bodySize {
		a.finish(a.parts)
	}
}

func (a *assembler) finish(body []byte) {
	if a.current.Body = body; a.OnDelivery != nil {
		a.OnDelivery(&a.current)
	}
	if a.giveBack != nil {
		a.giveBack()
		a.current.Body, a.parts, a.giveBack = nil, nil, nil
	}
}
