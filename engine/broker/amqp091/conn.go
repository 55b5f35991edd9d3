package amqp091

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

const (
	dialTimeout = 20 * time.Second
	heartbeat   = 15 * time.Second
	// Returning a million messages keeps a queue from answering for a while.
	requestTimeout = 2 * time.Minute
	closeTimeout   = 2 * time.Second
)

var errNoAnswer = fmt.Errorf("%w: the broker did not answer in %v. Check the broker's health and the network", broker.ErrConnectionLost, requestTimeout)

// Conn is a connection to one virtual host. It serves one task at a time.
// Cancelling a request's context drops the connection, because AMQP has no way
// to take a request back.
type Conn struct {
	Client  *Client
	Vhost   string
	Version broker.Version
	// Cluster is the cluster's name.
	Cluster string

	socket  net.Conn
	tap     *tap
	lib     *amqp.Connection
	control *Channel
	// permittedPrefix is the last prefix of exchanges that passed [Conn.CheckRouting].
	permittedPrefix string
	// largeBodies counts those that are arriving.
	largeBodies atomic.Int32

	aborted, blocked atomic.Bool
	onBlocked        atomic.Pointer[func(reason string, blocked bool)]
}

// Dial opens a connection to the virtual host.
func (e *Client) Dial(ctx context.Context, vhost string) (*Conn, error) {
	c := &Conn{Client: e, Vhost: vhost}
	if err := c.open(ctx); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, e.dialError(vhost, err)
	}
	version, _ := c.lib.Properties["version"].(string)
	var err error
	if c.Version, err = broker.ParseVersion(version); err != nil {
		c.Close()
		return nil, err
	}
	go c.followAlarms(c.lib.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

func (c *Conn) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.socket, err = new(net.Dialer).DialContext(ctx, "tcp", c.Client.Address()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.Abort)()

	transport := c.socket
	if c.Client.TLS != nil {
		secure := tls.Client(c.socket, c.Client.TLS)
		if err := secure.HandshakeContext(ctx); err != nil {
			c.Abort()
			return err
		}
		transport = secure
	}
	timer := &handshakeTimer{Conn: transport, distance: c.Client.distance}
	defer timer.stopped.Store(true)
	c.tap = newTap(timer)
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("rabbitmq-backup")
	var mechanisms []amqp.Authentication // If this is nil, the library uses the URL's login.
	if c.Client.CertificateLogin {
		mechanisms = append(mechanisms, new(amqp.ExternalAuth))
	}
	c.lib, err = amqp.DialConfig(c.Client.plainURL.Reveal(), amqp.Config{
		SASL:       mechanisms,
		Vhost:      c.Vhost,
		Heartbeat:  heartbeat,
		Properties: properties,
		Dial:       func(string, string) (net.Conn, error) { return c.tap, nil },
	})
	if c.lib != nil { // The library also returns a connection when the login or the vhost is refused.
		c.Cluster, _ = c.lib.Properties["cluster_name"].(string)
	}
	return err
}

func (c *Conn) followAlarms(alarms <-chan amqp.Blocking) {
	for alarm := range alarms {
		c.blocked.Store(alarm.Active)
		if notify := c.onBlocked.Load(); notify != nil && *notify != nil {
			(*notify)(alarm.Reason, alarm.Active)
		}
	}
}

func (c *Conn) notifyBlocked(notify func(reason string, blocked bool)) { c.onBlocked.Store(&notify) }

// Blocked reports whether the broker has stopped reading because of an alarm.
func (c *Conn) Blocked() bool { return c.blocked.Load() }

// Close ends the connection, without waiting long.
func (c *Conn) Close() {
	if !c.Blocked() {
		defer time.AfterFunc(closeTimeout, c.Abort).Stop()
		_ = c.lib.Close() // However it ends, the broker requeues our unacknowledged messages.
	}
	c.Abort()
}

// Abort resets the connection, so that the broker never reads what is still
// buffered. It may be called from any goroutine.
func (c *Conn) Abort() {
	c.aborted.Store(true)
	if tcp, ok := c.socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It fails only on a socket that is closed already.
	}
	_ = c.socket.Close()
}

// MaxChannels is how many channels the broker lets the connection have.
func (c *Conn) MaxChannels() int { return int(c.lib.Config.ChannelMax) }

// MaxFrameSize is the largest size of a request.
func (c *Conn) MaxFrameSize() int { return c.lib.Config.FrameSize }

// IsClosed reports whether the connection has ended.
func (c *Conn) IsClosed() bool { return c.aborted.Load() || c.lib.IsClosed() }

// request bounds a call into the library, which takes no context.
func (c *Conn) request(ctx context.Context, call func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var overdue atomic.Bool
	var watchdog *time.Timer
	watchdog = time.AfterFunc(time.Hour, func() { // The real timeout is set below, once watchdog is assigned.
		if c.Blocked() {
			watchdog.Reset(requestTimeout)
			return
		}
		overdue.Store(true)
		c.Abort()
	})
	watchdog.Reset(requestTimeout)
	defer watchdog.Stop()
	stop := context.AfterFunc(ctx, c.Abort)

	err := call()
	switch {
	case !stop():
		return context.Cause(ctx)
	case overdue.Load():
		return errNoAnswer
	}
	if _, isSocket := errors.AsType[*net.OpError](err); isSocket {
		return fmt.Errorf("%w: %w", broker.ErrConnectionLost, err)
	}
	return classify(err)
}

// openControl opens the channel for requests, again if the broker has closed it by refusing a request.
func (c *Conn) openControl(ctx context.Context) (err error) {
	if c.control == nil || c.control.lib.IsClosed() {
		c.control, err = c.OpenChannel(ctx, Listener{})
	}
	return err
}

// do runs requests on the control channel.
func (c *Conn) do(ctx context.Context, requests func(*amqp.Channel) error) error {
	if err := c.openControl(ctx); err != nil {
		return err
	}
	return c.control.do(ctx, func() error { return requests(c.control.lib) })
}
