package amqp10

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/internal/confirm"
	"terraform-provider-rabbitmqbackup/engine/message"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	maxLinks = 256
	// transferOverhead is more than a frame's header and a transfer's fields take.
	transferOverhead = 64
)

// Publisher sends messages with pipelined confirms. Publish and Flush are for one
// goroutine; the rest may be called from any.
//
// A message's exchange and routing key are the address of its link, so each route has a link.
// The links share a session, in which the broker keeps the messages in order.
type Publisher struct {
	*conn
	confirm.Counter

	onBlocked func(reason string, blocked bool)
	buffer    []byte
	// handles has the links that are attached, by route.
	handles map[route]uint32
	links   []link
	// transfers counts the frames sent, and windowEnd is the count up to which the broker takes them.
	transfers uint32
	windowEnd atomic.Uint32
	blocked   atomic.Bool
	// detaching is how many detaches the broker has yet to answer.
	detaching atomic.Int64
}

type route struct{ exchange, routingKey string }

// link counts the messages sent on it, and creditEnd is the count up to which the broker takes them.
type link struct {
	sent      uint32
	creditEnd atomic.Uint32
}

// OpenPublisher connects. onBlocked, if not nil, is called when an alarm starts and ends. The caller must call Close.
func OpenPublisher(ctx context.Context, e broker.Endpoint, vhost string, onBlocked func(reason string, blocked bool)) (*Publisher, error) {
	c, err := dial(ctx, e, vhost)
	if err != nil {
		return nil, err
	}
	p := &Publisher{conn: c, onBlocked: onBlocked, handles: map[route]uint32{}, links: make([]link, min(c.handleMax, maxLinks-1)+1)}
	p.setWindow(0, c.firstWindow)
	c.start(p.handle)
	context.AfterFunc(c.ended, func() { p.End(c.Err()) })
	return p, nil
}

func (p *Publisher) handle(f *frame) error {
	switch f.kind {
	case flow:
		p.setWindow(f.fields[flowNextIncomingID].Uint32(), f.fields[flowIncomingWindow].Uint32())
		// RabbitMQ gives its end of a link the handle of ours.
		if handle := f.fields[flowHandle]; handle.Present() && handle.Uint32() < uint32(len(p.links)) {
			p.links[handle.Uint32()].creditEnd.Store(f.fields[flowDeliveryCount].Uint32() + f.fields[flowCredit].Uint32())
		}
	case disposition:
		p.onDisposition(f)
	case detach:
		if f.fields[detachError].Present() || p.detaching.Add(-1) < 0 {
			return refusalIn(f.fields[detachError])
		}
	}
	return nil
}

// setWindow notes an alarm too, which is the only time that the broker closes the window.
func (p *Publisher) setWindow(next, size uint32) {
	p.windowEnd.Store(next + size)
	if blocked := size == 0; p.blocked.Swap(blocked) != blocked && p.onBlocked != nil {
		p.onBlocked("low on memory or disk", blocked)
	}
}

func (p *Publisher) onDisposition(f *frame) {
	// A delivery id is a message's number less 1, cut to 32 bits.
	confirmed := p.Confirmed()
	numberOf := func(id codec.Encoded) int64 { return confirmed + 1 + int64(int32(id.Uint32()-uint32(confirmed))) }
	first := numberOf(f.fields[dispositionFirst])
	last := first
	if f.fields[dispositionLast].Present() {
		last = numberOf(f.fields[dispositionLast])
	}
	if outcome, _, _ := f.fields[dispositionState].Composite(nil); outcome == accepted || outcome == rejected {
		p.Settle(first, last, outcome == accepted)
	} else {
		p.Refuse(broker.ErrUnroutable)
	}
}

// Blocked reports whether the broker takes no messages because of an alarm.
func (p *Publisher) Blocked() bool { return p.blocked.Load() }

// Publish buffers a copy of the sections in m.Body, for m.Exchange and m.RoutingKey.
// It writes when the buffer is full, and waits while the broker gives no credit.
func (p *Publisher) Publish(ctx context.Context, m *message.Message) error {
	handle, err := p.linkTo(ctx, route{string(m.Exchange), string(m.RoutingKey)})
	if err != nil {
		return err
	}
	l := &p.links[handle]
	if err := p.awaitRoom(ctx, l.sent, &l.creditEnd); err != nil {
		return err
	}
	l.sent++
	id := codec.Uint(uint32(p.Next() - 1))
	const messageFormat, settled = 0, false
	for rest, more := m.Body, true; more; p.transfers++ {
		if err := p.awaitRoom(ctx, p.transfers, &p.windowEnd); err != nil {
			return err
		}
		part := rest[:min(len(rest), p.frameSize-transferOverhead)]
		rest = rest[len(part):]
		more = len(rest) > 0
		p.buffer = appendFrame(p.buffer, transfer, part,
			codec.Uint(handle), id, codec.Binary(string(id)), codec.Uint(messageFormat), codec.Bool(settled), codec.Bool(more))
	}
	return nil
}

// awaitRoom returns when count is before end, and the buffer is not full.
func (p *Publisher) awaitRoom(ctx context.Context, count uint32, end *atomic.Uint32) error {
	hasRoom := func() bool { return int32(end.Load()-count) > 0 }
	if hasRoom() && len(p.buffer) < bufferSize {
		return nil
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	return p.await(ctx, hasRoom)
}

// linkTo does not wait for the broker's answer, or a queue whose messages each have their own key
// would cost a round trip for each. RabbitMQ grants credit as it attaches, before it reads the next frame.
func (p *Publisher) linkTo(ctx context.Context, r route) (uint32, error) {
	if handle, attached := p.handles[r]; attached {
		return handle, nil
	}
	if len(p.handles) == len(p.links) {
		if err := p.detachAll(ctx); err != nil {
			return 0, err
		}
	}
	handle := uint32(len(p.handles))
	p.handles[r], p.links[handle].sent = handle, 0
	p.links[handle].creditEnd.Store(1)
	const asReceiver, unsettled = false, 0
	start := len(p.buffer)
	p.buffer = appendFrame(p.buffer, attach, nil, codec.String(strconv.Itoa(int(handle))), codec.Uint(handle), codec.Bool(asReceiver), codec.Ubyte(unsettled), nil,
		codec.AppendComposite(nil, source), terminus(target, routeAddress(r.exchange, r.routingKey)), nil, nil, codec.Uint(0))
	if len(p.buffer)-start > p.frameSize {
		p.Abort()
		return 0, fmt.Errorf("a routing key of %d bytes does not fit the broker's frames. Raise frame_max in rabbitmq.conf", len(r.routingKey))
	}
	return handle, nil
}

// detachAll waits for the confirms first, because none comes for a link that is gone.
func (p *Publisher) detachAll(ctx context.Context) error {
	if err := p.Flush(ctx); err != nil {
		return err
	}
	if err := p.Wait(ctx, p.Sent()); err != nil {
		return err
	}
	var frames []byte
	for _, handle := range p.handles {
		frames = appendFrame(frames, detach, nil, codec.Uint(handle), codec.Bool(true))
	}
	p.detaching.Store(int64(len(p.handles)))
	clear(p.handles)
	return p.request(ctx, frames, func() bool { return p.detaching.Load() == 0 })
}

// Flush writes what is buffered.
func (p *Publisher) Flush(ctx context.Context) error {
	if len(p.buffer) == 0 {
		return nil
	}
	err := p.write(ctx, p.buffer)
	if err == nil {
		p.buffer = p.buffer[:0]
	}
	return err
}
