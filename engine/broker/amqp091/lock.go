package amqp091

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// maxStrandedLocks is how many locks may be left on nodes that are down.
const maxStrandedLocks = 3

const (
	lockPoll    = 250 * time.Millisecond
	lockTimeout = time.Hour
)

// Lock is the right to read a virtual host's queues: a second reader would find
// the first one's empty. It is for one goroutine at a time.
type Lock struct {
	endpoint *Client
	vhost    string
	conn     *Conn
	held     bool
	// stranded counts the lock queues that are on a node that is down. Each stays
	// there until its node is back, so everyone moves on to the next name.
	stranded int
}

// NewLock returns the virtual host's lock, not yet held.
func (e *Client) NewLock(vhost string) *Lock { return &Lock{endpoint: e, vhost: vhost} }

// Held reports whether the lock was taken, and its connection still lives.
func (l *Lock) Held() bool { return l.held && !l.conn.IsClosed() }

// Try takes the lock. It returns ErrExclusive if another reader has it, and
// ErrNoLock if this user cannot have it at all.
func (l *Lock) Try(ctx context.Context) error {
	err := l.request(ctx, l.own)
	if l.held = err == nil; l.conn != nil && IsUnownable(err) {
		return noLock(err)
	}
	return err
}

// Await is Try that waits for another reader, and calls onWait when it begins to.
func (l *Lock) Await(ctx context.Context, onWait func()) error {
	announce := sync.OnceFunc(onWait)
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); announce() {
		if err := l.Try(ctx); !errors.Is(err, broker.ErrExclusive) {
			return err
		}
		if err := wait.For(ctx, lockPoll); err != nil {
			return err
		}
	}
	return fmt.Errorf("another backup has held vhost %q for %v; wait for it, or close the connection that owns queue %q",
		l.vhost, lockTimeout, broker.LockQueue)
}

// Peek returns ErrExclusive if another reader has the lock. It declares nothing.
func (l *Lock) Peek(ctx context.Context) error {
	return l.request(ctx, func(ctx context.Context) error { return l.conn.CheckUnowned(ctx, l.queue()) })
}

// request makes a call about the first lock queue that is not on a node that is down.
func (l *Lock) request(ctx context.Context, call func(context.Context) error) (err error) {
	for ; l.stranded <= maxStrandedLocks; l.stranded++ {
		if l.conn == nil || l.conn.IsClosed() {
			l.Release()
			if l.conn, err = l.endpoint.Dial(ctx, l.vhost); err != nil {
				return err
			}
		}
		if err = call(ctx); !errors.Is(err, broker.ErrUnavailable) {
			break
		}
	}
	return err
}

func (l *Lock) queue() string {
	if l.stranded > 0 {
		return fmt.Sprint(broker.LockQueue, ".", l.stranded+1)
	}
	return broker.LockQueue
}

func (l *Lock) own(ctx context.Context) error {
	err := l.conn.Own(ctx, l.queue(), nil)
	if errors.Is(err, broker.ErrExclusive) {
		return cmp.Or(l.conn.CheckUnowned(ctx, l.queue()), err)
	}
	return err
}

// Unlock frees the lock, if it is held, and keeps its connection.
func (l *Lock) Unlock(ctx context.Context) error {
	if !l.held {
		return nil
	}
	l.held = false
	return l.conn.Do(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(l.queue(), false, false, false)
		return err
	})
}

// Conn returns the connection on which Try or Peek last got an answer, or nil
// if there is none. It ends with Release.
func (l *Lock) Conn() *Conn { return l.conn }

// Release frees the lock, if it is held, and closes its connection.
func (l *Lock) Release() {
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn, l.held = nil, false
}

// ErrNoLock means that the user may not declare the lock queue, or that the vhost is full.
var ErrNoLock = errors.New("could not declare the lock queue " + broker.LockQueue)

func noLock(cause error) error {
	return fmt.Errorf("%w: %v", ErrNoLock, cause) //nolint:errorlint // Its class is what is being replaced.
}

// CheckLock returns ErrNoLock if the user lacks the permission for the lock. It
// deletes an exchange of that name, which does not exist and needs the same one.
func (c *Conn) CheckLock(ctx context.Context) error {
	err := c.Do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(broker.LockQueue, true, false) })
	if errors.Is(err, broker.ErrDenied) {
		return noLock(err)
	}
	return err
}

// Own declares an exclusive queue, which ends with the connection. It returns
// ErrExclusive if another connection has it.
func (c *Conn) Own(ctx context.Context, queue string, arguments map[string]any) error {
	table := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}
	maps.Copy(table, arguments)
	return c.Do(ctx, func(ch *amqp.Channel) error {
		const durable, autoDelete, exclusive, noWait = false, false, true, false
		_, err := ch.QueueDeclare(queue, durable, autoDelete, exclusive, noWait, table)
		return err
	})
}

// IsUnownable reports whether err says that no such queue can be had: the user
// may not declare it, the vhost is full, or it is on a node that is down.
func IsUnownable(err error) bool {
	return errors.Is(err, broker.ErrDenied) || errors.Is(err, broker.ErrAborted) || errors.Is(err, broker.ErrUnavailable)
}

// ownerPatience is ample for a running queue. For one whose node is down, the
// broker tries again for over a minute.
const ownerPatience = 10 * time.Second

var errStranded = fmt.Errorf("its node is %w", broker.ErrUnavailable)

// CheckUnowned returns nil if there is no exclusive queue of that name, and
// ErrExclusive if another connection has it. The queue of a node that died can
// stay, ownerless and locked, until that node is back: that is ErrUnavailable,
// and may cost this connection.
func (c *Conn) CheckUnowned(ctx context.Context, queue string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, ownerPatience, errStranded)
	defer cancel()
	if _, err := c.Inspect(ctx, queue); !errors.Is(err, broker.ErrNotFound) {
		return err
	}
	return nil
}
