// Package proxy puts faults into TCP connections and management requests to a server of the test bed.
package proxy

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A Direction is one half of a connection.
type Direction int

// The two directions.
const (
	ToServer Direction = iota
	ToClient
)

// A Proxy forwards connections to one loopback port. Its methods are safe for concurrent use.
type Proxy struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond
	links    map[*link]struct{}
	accepted int
	passed   [2]int64
	traps    [2]*trap
	latency  time.Duration
	stalled  bool
	refusing bool
}

// A trap springs once, with the lock held, when its direction has passed a total of at bytes.
type trap struct {
	at     int64
	spring func()
}

// Start begins to forward to the given loopback port. The caller must close the proxy.
func Start(ctx context.Context, port int) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", testbed.Addr(0))
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: testbed.Addr(port), links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.workers.Go(func() { p.accept(context.WithoutCancel(ctx)) })
	return p, nil
}

// New is [Start] for a proxy that lasts as long as the test.
func New(tb testing.TB, port int) *Proxy {
	tb.Helper()
	p, err := Start(tb.Context(), port)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// Close stops listening and drops every connection.
func (p *Proxy) Close() {
	p.Refuse()
	_ = p.listener.Close() // It fails only if it is closed already.
	p.DropAll()
	p.workers.Wait()
}

// Addr returns the host and port to which clients connect.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Port returns the port to which clients connect.
func (p *Proxy) Port() int { return testbed.PortOf(p.listener) }

// DropAll resets the connections that are open. New ones still work.
func (p *Proxy) DropAll() { p.change(p.dropAll) }

// DropAfter calls [Proxy.DropAll] once, when exactly size more bytes have passed in a direction.
func (p *Proxy) DropAfter(direction Direction, size int64) { p.setTrap(direction, size, p.dropAll) }

// Stall stops all traffic but keeps the connections open, until [Proxy.Heal].
func (p *Proxy) Stall() { p.change(p.stall) }

// StallAfter calls [Proxy.Stall] once, when exactly size more bytes have passed in a direction.
func (p *Proxy) StallAfter(direction Direction, size int64) { p.setTrap(direction, size, p.stall) }

// Refuse resets each new connection, until [Proxy.Heal]. Those that are open go on.
func (p *Proxy) Refuse() { p.change(func() { p.refusing = true }) }

// Delay lengthens each round trip by latency, until [Proxy.Heal]. It does not limit the rate.
func (p *Proxy) Delay(latency time.Duration) { p.change(func() { p.latency = latency }) }

// Heal ends every fault, and forgets those that are yet to happen.
func (p *Proxy) Heal() {
	p.change(func() { p.stalled, p.refusing, p.latency, p.traps = false, false, 0, [2]*trap{} })
}

// Accepted returns how many connections clients have made, refused ones included.
func (p *Proxy) Accepted() int { return locked(p, func() int { return p.accepted }) }

// Stalled reports whether traffic is stopped.
func (p *Proxy) Stalled() bool { return locked(p, func() bool { return p.stalled }) }

// Bytes returns how much has passed in a direction, over all connections.
func (p *Proxy) Bytes(direction Direction) int64 {
	return locked(p, func() int64 { return p.passed[direction] })
}

func locked[T any](p *Proxy, read func() T) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return read()
}

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

func (p *Proxy) setTrap(direction Direction, size int64, spring func()) {
	p.change(func() { p.traps[direction] = &trap{at: p.passed[direction] + size, spring: spring} })
}

func (p *Proxy) stall() { p.stalled = true }

func (p *Proxy) dropAll() {
	for l := range p.links {
		l.reset()
	}
	clear(p.links)
}
