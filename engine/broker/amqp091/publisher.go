package amqp091

import (
	"context"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/internal/confirm"
	"terraform-provider-rabbitmqbackup/engine/message"
)

const writeBufferSize = 256 << 10

// Publisher sends mandatory messages with pipelined confirms. Publish and Flush
// are for one goroutine; the rest may be called from any.
//
// Cancelling a write drops the connection, and with it the confirms to come.
// To stop cleanly, stop publishing, then Flush and Wait under a live context.
type Publisher struct {
	confirm.Counter

	channel *Channel
	buffer  []byte
}

// NewPublisher opens a channel in confirm mode. onBlocked, if not nil, is called
// when an alarm starts and ends.
func (c *Conn) NewPublisher(ctx context.Context, onBlocked func(reason string, blocked bool)) (*Publisher, error) {
	p := new(Publisher)
	var err error
	if p.channel, err = c.OpenChannel(ctx, Listener{OnDelivery: p.onReturn, onConfirm: p.onConfirm}); err != nil {
		return nil, err
	}
	if err := p.channel.do(ctx, func() error { return p.channel.lib.Confirm(false) }); err != nil {
		return nil, err
	}
	context.AfterFunc(p.channel.ended, func() { p.End(p.channel.Err()) })
	c.notifyBlocked(onBlocked)
	return p, nil
}

// Publish buffers a copy of the message, and writes when the buffer is full.
func (p *Publisher) Publish(ctx context.Context, m *message.Message) error {
	p.Next()
	p.buffer = appendPublish(p.buffer, p.channel.id, m)
	for part := range slices.Chunk(m.Body, p.channel.conn.MaxFrameSize()-frameOverhead) {
		if err := p.flushIfFull(ctx); err != nil {
			return err
		}
		p.buffer = appendBody(p.buffer, p.channel.id, part)
	}
	return p.flushIfFull(ctx)
}

func (p *Publisher) flushIfFull(ctx context.Context) error {
	if len(p.buffer) < writeBufferSize {
		return nil
	}
	return p.Flush(ctx)
}

// Flush writes what is buffered.
func (p *Publisher) Flush(ctx context.Context) error {
	if len(p.buffer) == 0 {
		return nil
	}
	err := p.channel.write(ctx, p.buffer)
	if err == nil {
		p.buffer = p.buffer[:0]
	}
	return err
}

// onReturn stops the count for good. A return does not say which message it
// is, but it comes before that message's confirm, so the count never includes the message.
func (p *Publisher) onReturn(d *Delivery) {
	p.Refuse(fmt.Errorf("%w from exchange %q", broker.ErrUnroutable, d.Exchange))
}

func (p *Publisher) onConfirm(tag uint64, multiple, accepted bool) {
	first := int64(tag)
	if multiple {
		first = 1
	}
	p.Settle(first, int64(tag), accepted)
}
