package amqp091

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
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

var errNoAnswer = fmt.Errorf("%w: no answer in %v", broker.ErrConnectionLost, requestTimeout)

// Conn is a connection to one virtual host. It serves one task at a time.
// Cancelling a request's context drops the connection, because AMQP has no way
// to take a request back.
type Conn struct {
	Version broker.Version
	// Cluster is the cluster's name.
	Cluster string

	endpoint *Client
	vhost    string
	socket   net.Conn
	tap      *tap
	client   *amqp.Connection
	control  *channel
	// mayRescue means that the user is known to have the permissions on a rescuer's exchange.
	mayRescue bool

	aborted   atomic.Bool
	blocked   atomic.Bool
	mu        sync.Mutex
	onBlocked func(reason string, blocked bool)
}

// Dial opens a connection to the virtual host.
func (e *Client) Dial(ctx context.Context, vhost string) (*Conn, error) {
	c := &Conn{endpoint: e, vhost: vhost}
	if err := c.open(ctx); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, e.dialError(vhost, err)
	}
	version, _ := c.client.Properties["version"].(string)
	var err error
	if c.Version, err = broker.ParseVersion(version); err != nil {
		c.Close()
		return nil, err
	}
	go c.followAlarms(c.client.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

func (c *Conn) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.socket, err = new(net.Dialer).DialContext(ctx, "tcp", c.endpoint.Address()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.Abort)()

	transport := c.socket
	if c.endpoint.TLS != nil {
		secure := tls.Client(c.socket, c.endpoint.TLS)
		if err := secure.HandshakeContext(ctx); err != nil {
			c.Abort()
			return err
		}
		transport = secure
	}
	c.tap = newTap(transport)
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("rabbitmq-backup")
	var mechanisms []amqp.Authentication // The URL's, if nil.
	if c.endpoint.CertificateLogin {
		mechanisms = append(mechanisms, new(amqp.ExternalAuth))
	}
	c.client, err = amqp.DialConfig(c.endpoint.plainURL.Reveal(), amqp.Config{
		SASL:       mechanisms,
		Vhost:      c.vhost,
		Heartbeat:  heartbeat,
		Properties: properties,
		Dial:       func(string, string) (net.Conn, error) { return c.tap, nil },
	})
	if c.client != nil { // Also beside a refusal of the login or the vhost.
		c.Cluster, _ = c.client.Properties["cluster_name"].(string)
	}
	return err
}

func (c *Conn) followAlarms(alarms <-chan amqp.Blocking) {
	for alarm := range alarms {
		c.blocked.Store(alarm.Active)
		c.mu.Lock()
		notify := c.onBlocked
		c.mu.Unlock()
		if notify != nil {
			notify(alarm.Reason, alarm.Active)
		}
	}
}

func (c *Conn) notifyBlocked(notify func(reason string, blocked bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onBlocked = notify
}

// Blocked reports whether the broker has stopped reading because of an alarm.
func (c *Conn) Blocked() bool { return c.blocked.Load() }

// Close ends the connection, without waiting long.
func (c *Conn) Close() {
	if !c.Blocked() {
		defer time.AfterFunc(closeTimeout, c.Abort).Stop()
		_ = c.client.Close() // However it ends, the broker returns what we held.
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
func (c *Conn) MaxChannels() int { return int(c.client.Config.ChannelMax) }

// MaxFrameSize is the size that a request must fit.
func (c *Conn) MaxFrameSize() int { return c.client.Config.FrameSize }

// IsClosed reports whether the connection has ended.
func (c *Conn) IsClosed() bool { return c.aborted.Load() || c.client.IsClosed() }

// request bounds a call into the library, which takes no context.
func (c *Conn) request(ctx context.Context, call func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var overdue atomic.Bool
	var watchdog *time.Timer
	watchdog = time.AfterFunc(time.Hour, func() { // Set below, once the function can see it.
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

// Do runs requests on a channel kept for the purpose, and opened again after
// one that the broker refuses.
func (c *Conn) Do(ctx context.Context, requests func(*amqp.Channel) error) (err error) {
	if c.control == nil || c.control.IsClosed() {
		if c.control, err = c.openChannel(ctx, listener{}); err != nil {
			return err
		}
	}
	return c.control.do(ctx, func() error { return requests(c.control.Channel) })
}

// Inspect returns a queue's state now. A quorum queue that is busy or has no
// leader answers with zeros, and a stream's count lags.
func (c *Conn) Inspect(ctx context.Context, queue string) (state broker.QueueState, err error) {
	err = c.Do(ctx, func(ch *amqp.Channel) error {
		state, err = declarePassive(ch, queue)
		return err
	})
	return state, err
}

func declarePassive(ch *amqp.Channel, queue string) (broker.QueueState, error) {
	answer, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	return broker.QueueState{Ready: int64(answer.Messages), Consumers: answer.Consumers}, err
}
