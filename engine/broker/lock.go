package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// OwnPrefix starts the name of every queue and exchange that this tool declares for itself.
const OwnPrefix = "rabbitmq-backup."

// LockQueue is the exclusive queue whose owner may read a virtual host.
const LockQueue = OwnPrefix + "lock"

// maxStrandedLocks is how many locks may be left on nodes that are down.
const maxStrandedLocks = 3

// Lock is the right to read a virtual host's queues: a second reader would find
// the first one's empty. It is for one goroutine at a time.
type Lock struct {
	endpoint *Endpoint
	vhost    string
	conn     *Conn
	held     bool
	// stranded counts the lock queues that are on a node that is down. Each stays
	// there until its node is back, so everyone moves on to the next name.
	stranded int
}

// NewLock returns the virtual host's lock, not yet held.
func (e *Endpoint) NewLock(vhost string) *Lock { return &Lock{endpoint: e, vhost: vhost} }

// Held reports whether the lock was taken, and its connection still lives.
func (l *Lock) Held() bool { return l.held && !l.conn.IsClosed() }

// Try takes the lock. It returns ErrExclusive if another reader has it, and
// ErrNoLock if this user cannot have it at all.
func (l *Lock) Try(ctx context.Context) (err error) {
	for ; l.stranded <= maxStrandedLocks; l.stranded++ {
		if l.conn == nil || l.conn.IsClosed() {
			l.Release()
			if l.conn, err = l.endpoint.Dial(ctx, l.vhost); err != nil {
				return err
			}
		}
		if err = l.own(ctx); !errors.Is(err, ErrUnavailable) {
			break
		}
	}
	if l.held = err == nil; IsUnownable(err) {
		return noLock(err)
	}
	return err
}

func (l *Lock) own(ctx context.Context) error {
	queue := LockQueue
	if l.stranded > 0 {
		queue = fmt.Sprint(LockQueue, ".", l.stranded+1)
	}
	err := l.conn.Own(ctx, queue)
	if errors.Is(err, ErrExclusive) {
		return cmp.Or(l.conn.CheckUnowned(ctx, queue), err)
	}
	return err
}

// Conn returns the connection on which Try last got an answer. It ends with Release.
func (l *Lock) Conn() *Conn { return l.conn }

// Release frees the lock, if it is held, and closes its connection.
func (l *Lock) Release() {
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn, l.held = nil, false
}

// ErrNoLock means that the user may not declare the lock queue, or that the vhost is full.
var ErrNoLock = errors.New("could not declare the lock queue " + LockQueue)

func noLock(cause error) error {
	return fmt.Errorf("%w: %v", ErrNoLock, cause) //nolint:errorlint // Its class is what is being replaced.
}

// CheckLock returns ErrNoLock if the user lacks the permission for the lock. It
// deletes an exchange of that name, which does not exist and needs the same one.
func (c *Conn) CheckLock(ctx context.Context) error {
	err := c.Do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(LockQueue, true, false) })
	if errors.Is(err, ErrDenied) {
		return noLock(err)
	}
	return err
}

// Own declares an exclusive queue, which ends with the connection. It returns
// ErrExclusive if another connection has it.
func (c *Conn) Own(ctx context.Context, queue string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		const durable, autoDelete, exclusive, noWait = false, false, true, false
		_, err := ch.QueueDeclare(queue, durable, autoDelete, exclusive, noWait, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		return err
	})
}

// IsUnownable reports whether err says that no such queue can be had: the user
// may not declare it, the vhost is full, or it is on a node that is down.
func IsUnownable(err error) bool {
	return errors.Is(err, ErrDenied) || errors.Is(err, ErrAborted) || errors.Is(err, ErrUnavailable)
}

// ownerPatience is ample for a running queue. For one whose node is down, the
// broker tries again for over a minute.
const ownerPatience = 10 * time.Second

var errStranded = fmt.Errorf("its node is %w", ErrUnavailable)

// CheckUnowned returns nil if there is no exclusive queue of that name, and
// ErrExclusive if another connection has it. The queue of a node that died can
// stay, ownerless and locked, until that node is back: that is ErrUnavailable,
// and may cost this connection.
func (c *Conn) CheckUnowned(ctx context.Context, queue string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, ownerPatience, errStranded)
	defer cancel()
	if _, err := c.Inspect(ctx, queue); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}
