// Package amqp10 is the AMQP 1.0 client, for RabbitMQ 4. A [Receiver] and a [Publisher]
// each have a connection of their own, with one session.
//
// It handles the frames itself, because github.com/Azure/go-amqp gives a message only in decoded
// form. Encoding that again changes the order of maps and the types of values, and so the bytes
// that a publisher may have signed. That library also settles one delivery at a time.
package amqp10

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	dialTimeout = 20 * time.Second
	// heartbeat is how often the broker is asked to send something, and silenceTimeout how long it may fail to.
	heartbeat      = 15 * time.Second
	silenceTimeout = 3 * heartbeat
	// Returning a million messages keeps a queue from answering for a while.
	requestTimeout = 2 * time.Minute
	closeTimeout   = 2 * time.Second
	bufferSize     = 256 << 10
	// window is the session's, in frames. Link credit and TCP bound what is on its way, so it need not.
	window = math.MaxInt32

	saslHeader = "AMQP\x03\x01\x00\x00"
	amqpHeader = "AMQP\x00\x01\x00\x00"
)

// conn is a connection with one session. Cancelling a request's context drops
// the connection, because AMQP has no way to take a request back.
type conn struct {
	socket net.Conn
	// transport is the socket, with TLS if that is on. One Write is atomic, so a heartbeat cannot land inside a frame.
	transport net.Conn
	frames    frameReader

	// These are the broker's limits.
	frameSize              int
	handleMax, firstWindow uint32
	idleTimeout            time.Duration
	// firstTransfer is the number that the broker gives its first transfer.
	firstTransfer uint32

	// ended is done when the connection can no longer be used, and its cause says why.
	ended context.Context
	end   context.CancelCauseFunc
	// changed is sent after each frame that is not a message. Only one goroutine makes requests.
	changed wait.Signal
	reading sync.WaitGroup
}

func dial(ctx context.Context, e broker.Endpoint, vhost string) (*conn, error) {
	c := &conn{changed: wait.NewSignal()}
	c.ended, c.end = context.WithCancelCause(context.Background())
	if err := c.open(ctx, e, vhost); err != nil {
		if c.socket != nil {
			c.Abort()
		}
		return nil, cmp.Or(context.Cause(ctx), dialError(e, vhost, err))
	}
	return c, nil
}

func (c *conn) open(ctx context.Context, e broker.Endpoint, vhost string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.socket, err = new(net.Dialer).DialContext(ctx, "tcp", e.Address()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.Abort)()
	if c.transport = c.socket; e.TLS != nil {
		c.transport = tls.Client(c.socket, e.TLS)
	}
	c.frames.in = bufio.NewReaderSize(silenceLimit{c.transport}, bufferSize)
	if err := c.logIn(e); err != nil {
		return err
	}
	return c.beginSession(vhost)
}

func (c *conn) logIn(e broker.Endpoint) error {
	mechanism, response := "PLAIN", "\x00"+e.Username+"\x00"+e.Password.Reveal()
	if e.CertificateLogin {
		mechanism, response = "EXTERNAL", ""
	}
	if err := c.exchangeHeaders(saslHeader); err != nil {
		return err
	}
	offer, err := c.ask(nil, saslMechanisms)
	if err != nil {
		return err
	}
	if !offer.fields[0].Has(mechanism) {
		return errNoMechanism
	}
	outcome, err := c.ask(appendFrame(nil, saslInit, nil, codec.Symbol(mechanism), codec.Binary(response)), saslOutcome)
	if err == nil && outcome.fields[0].Uint32() != 0 {
		return errLogin
	}
	return err
}

func (c *conn) beginSession(vhost string) error {
	if err := c.exchangeHeaders(amqpHeader); err != nil {
		return err
	}
	const name = "rabbitmq-backup"
	opened, err := c.ask(appendFrame(nil, open, nil,
		codec.String(name+"-"+rand.Text()), codec.String("vhost:"+vhost), codec.Uint(maxFrameSize), nil, codec.Uint(uint32(heartbeat.Milliseconds())),
		nil, nil, nil, nil, codec.Map(codec.Symbol("connection_name"), codec.String(name))), open)
	if err != nil {
		return err
	}
	c.frameSize = int(min(max(cmp.Or(opened.fields[openMaxFrameSize].Uint32(), maxFrameSize), minFrameSize), maxFrameSize))
	c.idleTimeout = time.Duration(opened.fields[openIdleTimeout].Uint32()) * time.Millisecond

	begun, err := c.ask(appendFrame(nil, begin, nil, nil, codec.Uint(0), codec.Uint(window), codec.Uint(window)), begin)
	if err == nil {
		c.firstTransfer = begun.fields[beginNextOutgoingID].Uint32()
		c.firstWindow, c.handleMax = begun.fields[beginIncomingWindow].Uint32(), begun.fields[beginHandleMax].Uint32()
	}
	return err
}

func (c *conn) exchangeHeaders(header string) error {
	if _, err := c.transport.Write([]byte(header)); err != nil {
		return err
	}
	answer, err := c.frames.read(len(header))
	if err == nil && string(answer) != header {
		return errNotSpoken
	}
	return err
}

// ask is for the handshake, before [conn.start].
func (c *conn) ask(request []byte, want uint64) (*frame, error) {
	if _, err := c.transport.Write(request); err != nil {
		return nil, err
	}
	f, err := c.next()
	if err == nil && f.kind != want {
		return nil, errMalformed
	}
	return f, err
}

// next skips heartbeats, and turns the end of the session or the connection into an error.
func (c *conn) next() (*frame, error) {
	for {
		switch f, err := c.frames.next(); {
		case err != nil:
			return nil, err
		case f.kind == end, f.kind == closing:
			return nil, refusalIn(f.fields[0])
		case f.kind != heartbeatFrame:
			return f, nil
		}
	}
}

// start passes each frame to handle, on one goroutine, until the connection ends or handle fails.
func (c *conn) start(handle func(*frame) error) {
	c.reading.Go(func() {
		for c.ended.Err() == nil {
			f, err := c.next()
			if err == nil {
				err = handle(f)
			}
			if err != nil {
				c.end(err)
				c.Abort()
			} else if f.kind != transfer {
				c.changed.Send()
			}
		}
	})
	if c.idleTimeout > 0 {
		go func() {
			for wait.For(c.ended, min(heartbeat, c.idleTimeout/2)) == nil {
				_, _ = c.transport.Write(appendFrame(nil, heartbeatFrame, nil)) // The reading goroutine reports a failure.
			}
		}()
	}
}

func (c *conn) write(ctx context.Context, frames []byte) error {
	if err := cmp.Or(context.Cause(ctx), c.Err()); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, c.Abort)
	_, err := c.transport.Write(frames)
	if !stop() {
		return context.Cause(ctx)
	}
	if err != nil {
		// The broker's reason may still be unread.
		_ = wait.For(c.ended, closeTimeout)
		return cmp.Or(c.Err(), fmt.Errorf("%w: %w", broker.ErrConnectionLost, err))
	}
	return nil
}

// await returns once the frames from the broker have made ready true.
func (c *conn) await(ctx context.Context, ready func() bool) error {
	for !ready() {
		select {
		case <-c.changed:
		case <-c.ended.Done():
			return c.Err()
		case <-ctx.Done():
			c.Abort()
			return context.Cause(ctx)
		}
	}
	return nil
}

// request writes frames, and waits a bounded time for their answer.
func (c *conn) request(ctx context.Context, frames []byte, answered func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, errNoAnswer)
	defer cancel()
	if err := c.write(ctx, frames); err != nil {
		return err
	}
	return c.await(ctx, answered)
}

// Done is closed when the connection has ended.
func (c *conn) Done() <-chan struct{} { return c.ended.Done() }

// Err returns why the connection ended, or nil while it is open.
func (c *conn) Err() error { return context.Cause(c.ended) }

// Close ends the connection, without waiting long. No callback runs after it.
func (c *conn) Close() {
	defer time.AfterFunc(closeTimeout, c.Abort).Stop()
	// However it ends, the broker requeues the messages that we hold.
	_, _ = c.transport.Write(appendFrame(nil, closing, nil))
	c.reading.Wait()
}

// Abort resets the connection, so that the broker never reads what is still
// buffered. It may be called from any goroutine.
func (c *conn) Abort() {
	c.end(errClosed)
	if tcp, ok := c.socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It fails only on a socket that is closed already.
	}
	_ = c.socket.Close()
}

// silenceLimit fails a read for which not even a heartbeat comes.
type silenceLimit struct{ net.Conn }

func (s silenceLimit) Read(p []byte) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}
