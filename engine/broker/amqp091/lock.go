package amqp091

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// maxUnavailableLocks is how many lock queues may be left on nodes that are down.
	maxUnavailableLocks = 3
	lockPoll            = 250 * time.Millisecond
	lockTimeout         = time.Hour
)

// Lock is the right to read a virtual host's queues: a second reader would find
// empty the queues that the first holds. A Lock is for one goroutine at a time.
type Lock struct {
	client *Client
	vhost  string
	name   string
	// shards is the size of the set of shards that share the lock, or 0.
	shards int
	conn   *Conn
	held   bool
	// unavailable counts the lock queues that are on a node that is down. Each stays
	// there until its node is back, so every reader moves on to the next name.
	unavailable int
}

// NewLock returns the virtual host's lock, not yet held.
func (e *Client) NewLock(vhost string) *Lock {
	return &Lock{client: e, vhost: vhost, name: broker.LockQueue}
}

// Held reports whether the lock was taken, and its connection still lives.
func (l *Lock) Held() bool { return l.held && !l.conn.IsClosed() }

// Try takes the lock. It returns ErrExclusive if another reader has it, and
// ErrNoLock if this user cannot have it at all.
func (l *Lock) Try(ctx context.Context) error {
	err := l.request(ctx, l.take)
	if l.held = err == nil; l.conn != nil && IsUnownable(err) {
		return noLock(err)
	}
	return err
}

// Await is like Try, but waits for another reader. It calls onWait once if it has to wait.
func (l *Lock) Await(ctx context.Context, onWait func()) error {
	isTaken := func(err error) bool { return errors.Is(err, broker.ErrExclusive) }
	attempts := 0
	err := wait.Retry(ctx, lockTimeout, lockPoll, isTaken, func() error {
		if attempts++; attempts == 2 {
			onWait()
		}
		return l.Try(ctx)
	})
	if isTaken(err) {
		return fmt.Errorf("another job has held the lock of vhost %q for %v. Wait for that job to end, or close the connections that own or consume queue %q",
			l.vhost, lockTimeout, l.queue())
	}
	return err
}

// Peek returns ErrExclusive if another reader has the lock. It declares nothing.
func (l *Lock) Peek(ctx context.Context) error {
	return l.request(ctx, func(ctx context.Context) error { return l.conn.CheckUnowned(ctx, l.queue()) })
}

// request makes a call about the first lock queue that is not on a node that is down.
func (l *Lock) request(ctx context.Context, call func(context.Context) error) (err error) {
	for ; l.unavailable <= maxUnavailableLocks; l.unavailable++ {
		if l.conn == nil || l.conn.IsClosed() {
			l.Release()
			if l.conn, err = l.client.Dial(ctx, l.vhost); err != nil {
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
	if l.unavailable > 0 {
		return fmt.Sprint(l.name, ".", l.unavailable+1)
	}
	return l.name
}

func (l *Lock) take(ctx context.Context) (err error) {
	if l.shards > 0 {
		err = l.share(ctx)
	} else {
		err = l.conn.Own(ctx, l.queue(), nil)
	}
	if !errors.Is(err, broker.ErrExclusive) {
		return err
	}
	abandoned, findErr := l.conn.findLock(ctx, l.queue())
	if abandoned {
		l.clearAbandoned(ctx)
	}
	return cmp.Or(findErr, err)
}

// Unlock frees the lock, if it is held, and keeps its connection.
func (l *Lock) Unlock(ctx context.Context) error {
	if !l.held {
		return nil
	}
	l.held = false
	return l.conn.do(ctx, func(ch *amqp.Channel) error {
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
	return fmt.Errorf("%w: %v", ErrNoLock, cause) //nolint:errorlint // Callers must not mistake it for ErrDenied.
}

// CheckLock returns ErrNoLock if the user lacks the permission for the lock. It
// deletes an exchange of that name, which does not exist and needs the same permission.
func (c *Conn) CheckLock(ctx context.Context) error {
	err := c.do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(broker.LockQueue, true, false) })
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
	return c.do(ctx, func(ch *amqp.Channel) error {
		const durable, autoDelete, exclusive, noWait = false, false, true, false
		_, err := ch.QueueDeclare(queue, durable, autoDelete, exclusive, noWait, table)
		return err
	})
}

// IsUnownable reports whether err says that [Conn.Own] cannot succeed: the user may
// not declare the queue, the vhost is full, or the queue is on a node that is down.
func IsUnownable(err error) bool {
	return errors.Is(err, broker.ErrDenied) || errors.Is(err, broker.ErrAborted) || errors.Is(err, broker.ErrUnavailable)
}

// ownerTimeout is ample for a running queue. For a queue whose node is down, the
// broker tries again for over a minute.
const ownerTimeout = 10 * time.Second

var errOwnerDown = fmt.Errorf("the node of the exclusive queue is %w", broker.ErrUnavailable)

// CheckUnowned returns nil if there is no exclusive queue of that name, and
// ErrExclusive if another connection has it. The queue of a node that died can
// stay, ownerless and locked, until that node is back: that is ErrUnavailable,
// and may close this connection.
func (c *Conn) CheckUnowned(ctx context.Context, queue string) error {
	_, err := c.findLock(ctx, queue)
	return err
}

// findLock also returns ErrExclusive for a queue that shards share. It reports whether the queue is there, and yet not held.
func (c *Conn) findLock(ctx context.Context, queue string) (abandoned bool, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, ownerTimeout, errOwnerDown)
	defer cancel()
	switch state, err := c.Inspect(ctx, queue); {
	case errors.Is(err, broker.ErrNotFound):
		return false, nil
	case state.Consumers > 0:
		return false, broker.ErrExclusive
	default:
		return err == nil, err
	}
}
