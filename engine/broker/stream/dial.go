package stream

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

const (
	// A firewall that drops packets costs this long before AMQP is tried.
	connectTimeout   = 10 * time.Second
	handshakeTimeout = 30 * time.Second
	maxHandshakeSize = 1 << 20
)

// dial opens a connection that lasts no longer than ctx. It asks to send frames
// of frameMax bytes, if that is more than the broker offers.
func (c *Client) dial(ctx context.Context, frameMax int) (*conn, error) {
	conn, err := c.connect(ctx)
	if err == nil {
		overdue := time.AfterFunc(handshakeTimeout, conn.abort)
		defer overdue.Stop()
		if err = c.handshake(ctx, conn, frameMax); err == nil {
			return conn, nil
		}
		conn.abort()
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, fmt.Errorf("could not connect to the stream port %s: %w", c.Address(), err)
}

func (c *Client) connect(ctx context.Context) (*conn, error) {
	tcp, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", c.Address())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	conn := &conn{ctx: ctx, transport: socket{tcp}, readLimit: maxHandshakeSize}
	if c.endpoint.TLS != nil {
		conn.transport = tls.Client(conn.transport, c.endpoint.TLS)
	}
	conn.reader = bufio.NewReaderSize(conn.transport, readBufferSize)

	conn.alive, conn.abort = context.WithCancel(ctx)
	context.AfterFunc(conn.alive, func() { _ = tcp.Close() })
	return conn, nil
}

func (c *Client) handshake(ctx context.Context, conn *conn, frameMax int) error {
	answer, err := conn.call(newRequest(peerProperties).uint32(1).string("connection_name").string("rabbitmq-backup"))
	if err != nil {
		return err
	}
	peer := readProperties(answer)
	if err := c.recognize(ctx, peer["cluster_name"]); err != nil {
		return err
	}
	if conn.version, err = broker.ParseVersion(peer["version"]); err != nil {
		return err
	}
	if err := c.authenticate(conn); err != nil {
		return err
	}

	offer, err := conn.await(tune)
	if err != nil {
		return err
	}
	if conn.frameMax = int(offer.Uint32()); conn.frameMax == 0 {
		frameMax = 0
	}
	if err := conn.send(newFrame(tune).uint32(uint32(max(frameMax, conn.frameMax))).uint32(heartbeatSeconds)); err != nil {
		return err
	}
	if answer, err = conn.call(newRequest(open).string(c.vhost)); err != nil {
		return err
	}
	opened := readProperties(answer)
	conn.node = net.JoinHostPort(opened["advertised_host"], opened["advertised_port"])
	conn.readLimit = maxChunkSize
	go conn.sendHeartbeats()
	return nil
}

func (c *Client) authenticate(conn *conn) error {
	if _, err := conn.call(newRequest(saslHandshake)); err != nil {
		return err
	}
	mechanism, login := "PLAIN", "\x00"+c.endpoint.Username+"\x00"+c.endpoint.Password.Reveal()
	if c.endpoint.CertificateLogin {
		mechanism, login = "EXTERNAL", "\x00"
	}
	_, err := conn.call(newRequest(saslAuthenticate).string(mechanism).bytes([]byte(login)))
	switch {
	case errors.Is(err, refusal(codeMechanism)):
		return fmt.Errorf("%w. %s", err, c.endpoint.MechanismRemedy())
	case errors.Is(err, broker.ErrDenied):
		return fmt.Errorf("%w. %s", err, c.endpoint.LoginRemedy())
	}
	return err
}

// hasStats reports whether the node knows the commands that came with 3.11:
// statistics and command versions. An older node closes the connection on them.
func (c *conn) hasStats() bool { return c.version.AtLeast(3, 11) }

// exchangeVersions asks for the newer deliveries, and returns the highest version
// of each command that the node takes. A node that cannot be asked takes version 1.
func (c *conn) exchangeVersions() (map[uint16]uint16, error) {
	highest := map[uint16]uint16{}
	if !c.hasStats() {
		return highest, nil
	}
	answer, err := c.call(newRequest(commandVersions).uint32(1).uint16(deliver).uint16(1).uint16(deliverVersion))
	if err != nil {
		return nil, err
	}
	for n := answer.Uint32(); n > 0 && !answer.Short; n-- {
		command, _ := answer.Uint16(), answer.Uint16()
		highest[command] = answer.Uint16()
	}
	return highest, nil
}
