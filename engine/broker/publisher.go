package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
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
	channel *channel
	buffer  []byte
	sent    atomic.Int64

	mu        sync.Mutex
	confirmed int64
	// early holds confirms that overtook an older message's.
	early   map[int64]bool
	failure error
	changed chan struct{}
}

// NewPublisher opens a channel in confirm mode. onBlocked, if not nil, hears
// when an alarm starts and ends.
func (c *Conn) NewPublisher(ctx context.Context, onBlocked func(reason string, blocked bool)) (*Publisher, error) {
	p := &Publisher{early: map[int64]bool{}, changed: make(chan struct{})}
	var err error
	if p.channel, err = c.openChannel(ctx, listener{message: p.onReturn, confirm: p.onConfirm}); err != nil {
		return nil, err
	}
	if err := p.channel.do(ctx, func() error { return p.channel.Confirm(false) }); err != nil {
		return nil, err
	}
	c.notifyBlocked(onBlocked)
	return p, nil
}

// Publish buffers a copy of the message, and writes when the buffer is full.
func (p *Publisher) Publish(ctx context.Context, m *Message) error {
	p.sent.Add(1)
	p.buffer = appendPublish(p.buffer, p.channel.id, m)
	for part := range slices.Chunk(m.Body, p.channel.conn.client.Config.FrameSize-frameOverhead) {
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
func (p *Publisher) Confirmed() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.confirmed
}

// Wait returns when the first n messages are confirmed, or never will be. It
// does not flush.
func (p *Publisher) Wait(ctx context.Context, n int64) error {
	for {
		p.mu.Lock()
		confirmed, failure, changed := p.confirmed, p.failure, p.changed
		p.mu.Unlock()
		switch {
		case confirmed >= n:
			return nil
		case failure != nil:
			return failure
		}
		select {
		case <-changed:
		case <-p.channel.ended:
			if p.Confirmed() >= n {
				return nil
			}
			return p.channel.cause
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Close ends the channel. With messages unconfirmed it resets the connection
// instead, so that a blocked broker does not store them when its alarm clears.
func (p *Publisher) Close() {
	conn := p.channel.conn
	conn.notifyBlocked(nil)
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if p.Confirmed() < p.Sent() || conn.Blocked() || p.channel.close(ctx) != nil {
		conn.Abort()
	}
}

// onReturn stops the count for good. A return does not say which message it
// is, but it comes before that message's confirm, so the count is short of it.
func (p *Publisher) onReturn(d *delivery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fail(fmt.Errorf("%w from exchange %q", ErrUnroutable, d.Exchange))
}

func (p *Publisher) onConfirm(tag uint64, multiple, accepted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !accepted {
		p.fail(ErrRejected)
	}
	if p.failure != nil {
		return
	}
	if multiple {
		p.confirmed = max(p.confirmed, int64(tag))
		maps.DeleteFunc(p.early, func(number int64, _ bool) bool { return number <= p.confirmed })
	} else {
		p.early[int64(tag)] = true
	}
	for p.early[p.confirmed+1] {
		p.confirmed++
		delete(p.early, p.confirmed)
	}
	p.announce()
}

func (p *Publisher) fail(err error) {
	if p.failure == nil {
		p.failure = err
		p.announce()
	}
}

func (p *Publisher) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}
