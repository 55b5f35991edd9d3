package amqp091

import (
	"context"
	"slices"
	"sync"
)

// ConsumerPool runs many consumers on few connections. Those on one connection share
// its reading goroutine, and end together if the context of any request is cancelled.
type ConsumerPool struct {
	client  *Client
	perConn int

	mu    sync.Mutex
	conns []*sharedConn
}

type sharedConn struct {
	*Conn

	consumers []*Consumer
}

// NewConsumerPool returns a pool that puts at most perConn consumers on a connection.
func (e *Client) NewConsumerPool(perConn int) *ConsumerPool {
	return &ConsumerPool{client: e, perConn: perConn}
}

// Subscribe starts a consumer in the vhost. Closing the consumer frees its place.
func (p *ConsumerPool) Subscribe(ctx context.Context, vhost string, s Subscription) (*Consumer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn, err := p.withRoom(ctx, vhost)
	if err != nil {
		return nil, err
	}
	consumer, err := conn.Subscribe(ctx, s)
	if err == nil {
		conn.consumers = append(conn.consumers, consumer)
	}
	return consumer, err
}

func (p *ConsumerPool) withRoom(ctx context.Context, vhost string) (*sharedConn, error) {
	p.conns = slices.DeleteFunc(p.conns, (*sharedConn).IsClosed)
	for _, conn := range p.conns {
		if conn.Vhost != vhost {
			continue
		}
		conn.consumers = slices.DeleteFunc(conn.consumers, func(c *Consumer) bool { return c.channel.lib.IsClosed() })
		if len(conn.consumers) < min(p.perConn, conn.MaxChannels()) {
			return conn, nil
		}
	}
	dialed, err := p.client.Dial(ctx, vhost)
	if err != nil {
		return nil, err
	}
	conn := &sharedConn{Conn: dialed}
	p.conns = append(p.conns, conn)
	return conn, nil
}

// Close ends every connection, which returns all unacknowledged messages.
func (p *ConsumerPool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range p.conns {
		closing.Go(conn.Close)
	}
	closing.Wait()
	p.conns = nil
}
