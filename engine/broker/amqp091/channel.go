package amqp091

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// channel is a library channel whose messages and confirms go to a listener.
type channel struct {
	*amqp.Channel

	conn *Conn
	id   uint16
	// ended is closed with the channel, after cause is set.
	ended chan struct{}
	cause error
}

func (c *Conn) openChannel(ctx context.Context, l listener) (*channel, error) {
	ch := &channel{conn: c, ended: make(chan struct{})}
	err := c.request(ctx, func() (err error) {
		ch.Channel, err = c.client.Channel()
		return err
	})
	if err != nil {
		return nil, err
	}
	ch.id = uint16(c.tap.lastOpened.Load())
	c.tap.assemblers.Store(ch.id, &assembler{listener: l})

	closing := ch.NotifyClose(make(chan *amqp.Error, 1))
	go func() {
		cause := <-closing
		if cause == nil {
			cause = amqp.ErrClosed
		}
		ch.cause = classify(cause)
		close(ch.ended)
	}()
	return ch, nil
}

// do makes requests. If the channel has ended, it returns the reason rather
// than the library's "channel is not open".
func (ch *channel) do(ctx context.Context, requests func() error) error {
	err := ch.conn.request(ctx, requests)
	if errors.Is(err, amqp.ErrClosed) && ch.IsClosed() {
		<-ch.ended
		return ch.cause
	}
	return err
}

// write sends whole frames past the library. One Write is atomic, so a
// heartbeat cannot land inside them.
func (ch *channel) write(ctx context.Context, frames []byte) error {
	return ch.do(ctx, func() error {
		if ch.IsClosed() {
			return amqp.ErrClosed
		}
		_, err := ch.conn.tap.Write(frames)
		return err
	})
}

func (ch *channel) inspect(ctx context.Context, queue string) (state broker.QueueState, err error) {
	err = ch.do(ctx, func() error {
		state, err = declarePassive(ch.Channel, queue)
		return err
	})
	return state, err
}

// subscribe starts a consumer that acknowledges by hand. A prefetch of 0 is no limit.
func (ch *channel) subscribe(ctx context.Context, queue, tag string, prefetch int, args amqp.Table) error {
	return ch.do(ctx, func() error {
		if prefetch > 0 {
			if err := ch.Qos(prefetch, 0, false); err != nil {
				return err
			}
		}
		_, err := ch.Consume(queue, tag, false, false, false, false, args)
		return err
	})
}

// barrier returns when the broker has dealt with all that the channel had
// before it, and the listener has heard the outcome.
func (ch *channel) barrier(ctx context.Context) error {
	return ch.do(ctx, func() error { return ch.Qos(0, 0, false) })
}

// nack returns every held message up to the given tag.
func (ch *channel) nack(ctx context.Context, upTo uint64) error {
	const multiple, requeue = true, true
	return ch.do(ctx, func() error { return ch.Nack(upTo, multiple, requeue) })
}

// close ends the channel, which returns every message that it holds.
func (ch *channel) close(ctx context.Context) error { return ch.do(ctx, ch.Close) }
