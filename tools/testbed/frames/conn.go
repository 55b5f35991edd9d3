// Package frames is a small AMQP 0-9-1 client that neither interprets nor normalises messages.
//
// It shares no code with the engine or with its client library, so tests can use it to judge
// whether every property and header kept its presence, type and value.
package frames

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// The frame types, and the byte that ends every frame.
const (
	methodFrame = 1
	headerFrame = 2
	bodyFrame   = 3
	frameEnd    = 0xce
)

const (
	frameMax      = 131072
	frameOverhead = 8
	basicClass    = 60
)

// A method is a class id followed by a method id.
type method uint32

const (
	connectionStart   method = 10<<16 | 10
	connectionStartOK method = 10<<16 | 11
	connectionTune    method = 10<<16 | 30
	connectionTuneOK  method = 10<<16 | 31
	connectionOpen    method = 10<<16 | 40
	connectionClose   method = 10<<16 | 50
	channelOpen       method = 20<<16 | 10
	channelClose      method = 20<<16 | 40
	basicQos          method = basicClass<<16 | 10
	basicConsume      method = basicClass<<16 | 20
	basicCancel       method = basicClass<<16 | 30
	basicPublish      method = basicClass<<16 | 40
	basicReturn       method = basicClass<<16 | 50
	basicDeliver      method = basicClass<<16 | 60
	basicAck          method = basicClass<<16 | 80
	confirmSelect     method = 85<<16 | 10
)

func (m method) String() string { return fmt.Sprintf("method %d.%d", m>>16, m&0xffff) }

// channel returns 0 for the connection's own methods, else the only channel that the client opens.
func (m method) channel() uint64 {
	if m>>16 == connectionOpen>>16 {
		return 0
	}
	return 1
}

// A Conn is a connection with one channel.
type Conn struct {
	in    *bufio.Reader
	out   *bufio.Writer
	frame decoder
}

// Session calls use on an open channel to the vhost of an amqp:// URL,
// and disconnects in good order if it succeeds.
func Session(ctx context.Context, brokerURL string, use func(*Conn) error) error {
	address, err := url.Parse(brokerURL)
	if err != nil {
		return err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address.Host)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	c := &Conn{in: bufio.NewReaderSize(socket, 2*frameMax), out: bufio.NewWriterSize(socket, frameMax)}
	if err = c.open(address); err == nil {
		err = use(c)
	}
	if err != nil {
		return errors.Join(err, ctx.Err())
	}
	// Closing the channel first makes the broker act on the last acknowledgements.
	if err := c.call(channelClose, goodbye()); err != nil {
		return err
	}
	return c.call(connectionClose, goodbye())
}

func goodbye() encoder { return encoder{}.uint(2, 200).short("").uint(4, 0) }

func (c *Conn) open(address *url.URL) error {
	c.write([]byte("AMQP\x00\x00\x09\x01"))
	if _, err := c.expect(connectionStart); err != nil {
		return err
	}
	password, _ := address.User.Password()
	login := "\x00" + address.User.Username() + "\x00" + password
	c.send(connectionStartOK, encoder{}.table(nil).short("PLAIN").long(login).short("en_US"))
	if _, err := c.expect(connectionTune); err != nil {
		return fmt.Errorf("log in: %w", err)
	}
	c.send(connectionTuneOK, encoder{}.uint(2, 1).uint(4, frameMax).uint(2, 0))
	vhost := strings.TrimPrefix(address.Path, "/")
	if err := c.call(connectionOpen, encoder{}.short(vhost).short("").uint(1, 0)); err != nil {
		return err
	}
	return c.call(channelOpen, encoder{}.short(""))
}

func (e encoder) frame(kind, channel uint64, payload []byte) encoder {
	return append(append(e.uint(1, kind).uint(2, channel).uint(4, uint64(len(payload))), payload...), frameEnd)
}

func (m method) frame(args encoder) encoder {
	return encoder{}.frame(methodFrame, m.channel(), append(encoder{}.uint(4, uint64(m)), args...))
}

// write buffers data. The flush before the next read reports any error.
func (c *Conn) write(data []byte) { _, _ = c.out.Write(data) }

func (c *Conn) send(m method, args encoder) { c.write(m.frame(args)) }

// read returns the next frame without copying it, so the payload lasts only until the next read.
func (c *Conn) read() (kind uint64, payload *decoder, err error) {
	if err := c.out.Flush(); err != nil {
		return 0, nil, err
	}
	head, err := c.in.Peek(frameOverhead - 1)
	if err != nil {
		return 0, nil, err
	}
	end := len(head) + int(binary.BigEndian.Uint32(head[3:]))
	data, err := c.in.Peek(end + 1)
	if err != nil {
		return 0, nil, err
	}
	if data[end] != frameEnd {
		return 0, nil, errors.New("frame has no end marker")
	}
	c.frame = decoder{rest: data[len(head):end]}
	_, err = c.in.Discard(len(data))
	return uint64(data[0]), &c.frame, err
}

// expect returns the arguments of the next method, which must be want. It skips content, and the
// deliveries that were fetched ahead.
func (c *Conn) expect(want method) (*decoder, error) {
	for {
		kind, args, err := c.read()
		if err != nil {
			return nil, fmt.Errorf("await %s: %w", want, err)
		}
		if kind != methodFrame {
			continue
		}
		switch got := method(args.uint(4)); got {
		case want:
			return args, nil
		case basicDeliver:
		case connectionClose, channelClose, basicReturn:
			return nil, fmt.Errorf("broker refused: %d %s", args.uint(2), args.short())
		default:
			return nil, fmt.Errorf("got %s, want %s", got, want)
		}
	}
}

// call sends a method and waits for its answer, whose id is always the next one.
func (c *Conn) call(m method, args encoder) error {
	c.send(m, args)
	_, err := c.expect(m + 1)
	return err
}
