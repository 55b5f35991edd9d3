package publish

import (
	"context"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// publisher is what both protocols' publishers do.
type publisher interface {
	Publish(ctx context.Context, m *message.Message) error
	Flush(ctx context.Context) error
	Wait(ctx context.Context, n int64) error
	Sent() int64
	Failed() bool
}

// publishers sends each of a queue's messages over the protocol that it was read by, and counts them as one.
// It changes protocol only when all is confirmed, which keeps the messages in order.
type publishers struct {
	channel *amqp091.Publisher
	// base is how many messages the channel had sent for earlier queues.
	base int64
	// link is nil until the first AMQP 1.0 message.
	link     atomic.Pointer[amqp10.Publisher]
	openLink func(context.Context) (*amqp10.Publisher, error)
	current  publisher
}

func (p *publishers) publish(ctx context.Context, m *message.Message) error {
	var next publisher = p.channel
	if m.Kind == message.FromAMQP10 {
		if p.link.Load() == nil {
			link, err := p.openLink(ctx)
			if err != nil {
				return err
			}
			p.link.Store(link)
		}
		next = p.link.Load()
	}
	if next != p.current {
		if err := p.current.Flush(ctx); err != nil {
			return err
		}
		if err := p.current.Wait(ctx, p.current.Sent()); err != nil {
			return err
		}
		p.current = next
	}
	return next.Publish(ctx, m)
}

func (p *publishers) sent() int64 {
	n := p.channel.Sent() - p.base
	if link := p.link.Load(); link != nil {
		n += link.Sent()
	}
	return n
}

func (p *publishers) confirmed() int64 {
	n := p.channel.Confirmed() - p.base
	if link := p.link.Load(); link != nil {
		n += link.Confirmed()
	}
	return n
}

// wait returns when the first n messages are confirmed, or never will be.
func (p *publishers) wait(ctx context.Context, n int64) error {
	return p.current.Wait(ctx, p.current.Sent()-(p.sent()-n))
}

func (p *publishers) linkIsBlocked() bool {
	link := p.link.Load()
	return link != nil && link.Blocked()
}

// closeLink resets a connection with unconfirmed messages, so that the broker takes no more of them.
func (p *publishers) closeLink() {
	link := p.link.Load()
	if link == nil {
		return
	}
	if link.Confirmed() < link.Sent() {
		link.Abort()
	}
	link.Close()
}
