package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Up to this many reads of this size wait out the latency together.
const (
	readSize      = 256 << 10
	readsInFlight = 128
)

// A link is a client's connection and the one made for it to the server.
type link struct{ client, server net.Conn }

func (l *link) reset() {
	reset(l.client)
	reset(l.server)
}

// reset ends conn as a network failure would, without an orderly goodbye.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

func (p *Proxy) accept(ctx context.Context) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.workers.Go(func() { p.serve(ctx, client) })
	}
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	l := p.connect(ctx, client)
	if l == nil {
		reset(client)
		return
	}
	var halves sync.WaitGroup
	halves.Go(func() { p.forward(l, ToServer, l.client, l.server) })
	halves.Go(func() { p.forward(l, ToClient, l.server, l.client) })
	halves.Wait()
	p.change(func() { delete(p.links, l) })
	_, _ = l.client.Close(), l.server.Close()
}

// connect dials under the lock, which is brief on loopback, so that no link escapes a drop.
func (p *Proxy) connect(ctx context.Context, client net.Conn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accepted++
	if p.refusing {
		return nil
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return nil
	}
	l := &link{client: client, server: server}
	p.links[l] = struct{}{}
	return l
}

type parcel struct {
	data []byte
	due  time.Time
}

// forward copies one direction until it ends, and passes on how it ended.
func (p *Proxy) forward(l *link, direction Direction, from, to net.Conn) {
	parcels := make(chan parcel, readsInFlight)
	var readErr error
	go func() {
		defer close(parcels)
		readErr = p.read(direction, from, parcels)
	}()
	for next := range parcels {
		time.Sleep(time.Until(next.due))
		if !p.write(l, direction, to, next.data) {
			l.reset() // This ends the reads too.
		}
	}
	if tcp, ok := to.(*net.TCPConn); ok && errors.Is(readErr, io.EOF) {
		_ = tcp.CloseWrite()
		return
	}
	p.change(func() {
		l.reset()
		delete(p.links, l)
	})
}

func (p *Proxy) read(direction Direction, from net.Conn, parcels chan<- parcel) error {
	buffer := make([]byte, readSize)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return err
		}
		next := parcel{data: bytes.Clone(buffer[:n]), due: time.Now()}
		if direction == ToServer {
			next.due = next.due.Add(locked(p, func() time.Duration { return p.latency }))
		}
		parcels <- next
	}
}

// write passes data on, pausing for a stall and springing a trap at its exact byte.
func (p *Proxy) write(l *link, direction Direction, to net.Conn, data []byte) bool {
	for len(data) > 0 {
		size, reached, open := p.admit(l, direction, len(data))
		if !open {
			return false
		}
		_, err := to.Write(data[:size])
		if reached != nil {
			p.change(reached.spring)
		}
		if err != nil {
			return false
		}
		data = data[size:]
	}
	return true
}

// admit waits out a stall, and returns how many of size bytes may pass before a trap is reached.
func (p *Proxy) admit(l *link, direction Direction, size int) (admitted int, reached *trap, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open = p.links[l]; !open {
			return 0, nil, false
		}
		if !p.stalled {
			break
		}
		p.changed.Wait()
	}
	if t := p.traps[direction]; t != nil && p.passed[direction]+int64(size) >= t.at {
		size, reached, p.traps[direction] = int(t.at-p.passed[direction]), t, nil
	}
	p.passed[direction] += int64(size)
	return size, reached, true
}
