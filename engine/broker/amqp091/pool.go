package amqp091

import (
	"context"
	"slices"
	"sync"
)

// Pool reuses connections. It keeps no more than were ever in use at once.
type Pool struct {
	client *Client

	mu   sync.Mutex
	idle []*Conn
}

// NewPool returns an empty pool.
func (e *Client) NewPool() *Pool { return &Pool{client: e} }

// Use lends task a connection to the virtual host.
func (p *Pool) Use(ctx context.Context, vhost string, task func(*Conn) error) (err error) {
	conn := p.take(vhost)
	if conn != nil && (conn.Vhost != vhost || conn.IsClosed()) {
		conn.Close()
		conn = nil
	}
	if conn == nil {
		if conn, err = p.client.Dial(ctx, vhost); err != nil {
			return err
		}
	}
	defer p.put(conn)
	return task(conn)
}

// take prefers a connection to the vhost, and else gives the longest idle.
func (p *Pool) take(vhost string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	i := max(0, slices.IndexFunc(p.idle, func(c *Conn) bool { return c.Vhost == vhost }))
	conn := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return conn
}

func (p *Pool) put(conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
}

// Close ends the idle connections.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range p.idle {
		closing.Go(conn.Close)
	}
	closing.Wait()
	p.idle = nil
}
