package amqp091

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
)

const writeBufferSize = 256 << 10

// Why a published message was not stored, for errors.Is.
var (
	ErrUnroutable = errors.New("no queue took the message")
	ErrRejected   = errors.New("the broker refused a message")
)

// Publisher sends mandatory messages with pipelined confirms. Publish and Flush
// are for one goroutine; the rest may be called from any.
//
// Cancelling a write drops the connection, and with it the confirms to come.
// To stop cleanly, stop publishing, then Flush and Wait under a live context.
type Publisher struct {
	channel *Channel
	buffer  []byte
	sent    atomic.Int64

	confirmed wait.Count
	// With countNacks a nack does not stop the count, and nacked has the numbers of the nacked messages.
	countNacks atomic.Bool
	nacked     sync.Map

	// These belong to the connection's reading goroutine.
	early   map[int64]bool // Confirms that overtook an older message's.
	refused bool
}

// NewPublisher opens a channel in confirm mode. onBlocked, if not nil, is called
// when an alarm starts and ends.
func (c *Conn) NewPublisher(ctx context.Context, onBlocked func(reason string, blocked bool)) (*Publisher, error) {
	p := &Publisher{early: map[int64]bool{}}
	var err error
	if p.channel, err = c.OpenChannel(ctx, Listener{OnDelivery: p.onReturn, onConfirm: p.onConfirm}); err != nil {
		return nil, err
	}
	if err := p.channel.do(ctx, func() error { return p.channel.lib.Confirm(false) }); err != nil {
		return nil, err
	}
	context.AfterFunc(p.channel.ended, func() { p.confirmed.Fail(p.channel.Err()) })
	c.notifyBlocked(onBlocked)
	return p, nil
}

// Publish buffers a copy of the message, and writes when the buffer is full.
func (p *Publisher) Publish(ctx context.Context, m *message.Message) error {
	p.sent.Add(1)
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

// Sent returns how many messages were given to Publish.
func (p *Publisher) Sent() int64 { return p.sent.Load() }

// Confirmed returns how many messages, from the first on, are known to be stored.
func (p *Publisher) Confirmed() int64 { return p.confirmed.Value() }

// Failed reports whether confirms have stopped for good.
func (p *Publisher) Failed() bool { return p.confirmed.Err() != nil }

// Wait returns when the first n messages are confirmed, or never will be. It
// does not flush.
func (p *Publisher) Wait(ctx context.Context, n int64) error { return p.confirmed.Reach(ctx, n) }

// onReturn stops the count for good. A return does not say which message it
// is, but it comes before that message's confirm, so the count never includes the message.
func (p *Publisher) onReturn(d *Delivery) {
	p.refuse(fmt.Errorf("%w from exchange %q", ErrUnroutable, d.Exchange))
}

func (p *Publisher) onConfirm(tag uint64, multiple, accepted bool) {
	if !accepted && !p.countNacks.Load() {
		p.refuse(ErrRejected)
	}
	if p.refused {
		return
	}
	confirmed := p.confirmed.Value()
	for number := int64(tag); !accepted && number > confirmed && (multiple || number == int64(tag)); number-- {
		if !p.early[number] {
			p.nacked.Store(number, true)
		}
	}
	if multiple {
		confirmed = max(confirmed, int64(tag))
		maps.DeleteFunc(p.early, func(number int64, _ bool) bool { return number <= confirmed })
	} else {
		p.early[int64(tag)] = true
	}
	for p.early[confirmed+1] {
		confirmed++
		delete(p.early, confirmed)
	}
	p.confirmed.Raise(confirmed)
}

// ContinueAfterNacks makes a nacked message count as confirmed. The caller must
// then ask WasNacked about each message.
func (p *Publisher) ContinueAfterNacks() { p.countNacks.Store(true) }

// WasNacked takes a message's number, counted from 1.
func (p *Publisher) WasNacked(number int64) bool {
	_, nacked := p.nacked.Load(number)
	return nacked
}

func (p *Publisher) refuse(reason error) {
	p.refused = true
	p.confirmed.Fail(reason)
}
