package amqp091

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// Channel is an AMQP channel whose messages go to a [Listener].
type Channel struct {
	lib  *amqp.Channel
	conn *Conn
	id   uint16
	// ended is done when the channel has closed, and its cause says why.
	ended context.Context
	// qosUnanswered means that the next basic.qos-ok is not for the library.
	qosUnanswered atomic.Bool
}

// OpenChannel opens a channel, which lasts until it or the connection is closed.
func (c *Conn) OpenChannel(ctx context.Context, l Listener) (*Channel, error) {
	ch := &Channel{conn: c}
	err := c.request(ctx, func() (err error) {
		ch.lib, err = c.lib.Channel()
		return err
	})
	if err != nil {
		return nil, err
	}
	ended, end := context.WithCancelCause(context.Background())
	ch.id, ch.ended = uint16(c.tap.lastOpened.Load()), ended
	c.tap.assemblers.Store(ch.id, newAssembler(ch, l))
	closing := ch.lib.NotifyClose(make(chan *amqp.Error, 1))
	go func() { end(classify(cmp.Or(<-closing, amqp.ErrClosed))) }()
	return ch, nil
}

// Done is closed when the channel has ended.
func (ch *Channel) Done() <-chan struct{} { return ch.ended.Done() }

// Err returns why the channel ended, or nil while it is open.
func (ch *Channel) Err() error { return context.Cause(ch.ended) }

// do makes requests. If the channel has ended, it returns the reason rather
// than the library's "channel is not open".
func (ch *Channel) do(ctx context.Context, requests func() error) error {
	err := ch.conn.request(ctx, requests)
	if errors.Is(err, amqp.ErrClosed) && ch.lib.IsClosed() {
		<-ch.Done()
		return ch.Err()
	}
	return err
}

// write sends whole frames without the library. One Write is atomic, so a
// heartbeat cannot land inside the frames.
func (ch *Channel) write(ctx context.Context, frames []byte) error {
	return ch.do(ctx, func() error {
		if ch.lib.IsClosed() {
			return amqp.ErrClosed
		}
		_, err := ch.conn.tap.Write(frames)
		return err
	})
}

// Inspect is [Conn.Inspect], with the answer behind the messages already sent to this channel.
func (ch *Channel) Inspect(ctx context.Context, queue string) (broker.QueueState, error) {
	var answer amqp.Queue
	err := ch.do(ctx, func() (err error) {
		answer, err = ch.lib.QueueDeclarePassive(queue, false, false, false, false, nil)
		return err
	})
	return broker.QueueState{Ready: int64(answer.Messages), Consumers: answer.Consumers}, err
}

// Consume starts a consumer with manual acknowledgements. A prefetch of 0 is no limit.
func (ch *Channel) Consume(ctx context.Context, queue, tag string, prefetch int, arguments map[string]any) error {
	if prefetch > 0 {
		// The library would wait a round trip for the answer. A refusal closes the channel, so no consumer starts without its limit.
		ch.qosUnanswered.Store(true)
		if err := ch.write(ctx, qosFrame(ch.id, uint16(min(prefetch, MaxPrefetch)))); err != nil {
			return err
		}
	}
	return ch.do(ctx, func() error {
		_, err := ch.lib.Consume(queue, tag, false, false, false, false, arguments)
		return err
	})
}

// Cancel stops a consumer. Its messages stay unacknowledged.
func (ch *Channel) Cancel(ctx context.Context, tag string) error {
	return ch.do(ctx, func() error { return ch.lib.Cancel(tag, !noWait) })
}

// Get sends n basic.get requests with manual acknowledgement. The listener gets the answers.
func (ch *Channel) Get(ctx context.Context, queue string, n int) error {
	return ch.write(ctx, bytes.Repeat(getFrame(ch.id, queue), n))
}

// Sync returns when the broker has handled all that the channel sent before, and
// the listener has had the outcome.
func (ch *Channel) Sync(ctx context.Context) error {
	return ch.do(ctx, func() error { return ch.lib.Qos(0, 0, false) })
}

// Ack removes a message from its queue; with multiple, also all earlier messages.
func (ch *Channel) Ack(ctx context.Context, tag uint64, multiple bool) error {
	return ch.do(ctx, func() error { return ch.lib.Ack(tag, multiple) })
}

// Nack requeues every unacknowledged message up to the given tag.
func (ch *Channel) Nack(ctx context.Context, upTo uint64) error {
	const multiple, requeue = true, true
	return ch.do(ctx, func() error { return ch.lib.Nack(upTo, multiple, requeue) })
}

// RejectEach requeues the messages from the first to the given tag, one by one.
func (ch *Channel) RejectEach(ctx context.Context, upTo uint64) error {
	return ch.do(ctx, func() (err error) {
		for tag := uint64(1); err == nil && tag <= upTo; tag++ {
			err = ch.lib.Reject(tag, true)
		}
		return err
	})
}

// Close ends the channel, which requeues its unacknowledged messages.
func (ch *Channel) Close(ctx context.Context) error { return ch.do(ctx, ch.lib.Close) }
