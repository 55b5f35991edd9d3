package backup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	lockPoll     = 250 * time.Millisecond
	lockPatience = time.Hour
)

// vhostLocks keeps two backups from reading one vhost at once: each would take
// the queues that the other holds for empty. Every job takes vhosts in sorted
// order, and frees one whatever becomes of the next, so none can deadlock.
type vhostLocks struct {
	source *source
	vhosts map[string]*vhostLock
}

type vhostLock struct {
	mu sync.Mutex
	// pending counts the vhost's queues that may yet be held.
	pending int
	conn    *broker.Conn
	// forgone means that this user may not declare the lock, or that it is on a node that is down.
	forgone bool
}

func newVhostLocks(source *source, queues []queue) *vhostLocks {
	locks := &vhostLocks{source: source, vhosts: map[string]*vhostLock{}}
	for _, q := range queues {
		if locks.vhosts[q.Vhost] == nil {
			locks.vhosts[q.Vhost] = &vhostLock{}
		}
		if q.Type != config.Stream {
			locks.vhosts[q.Vhost].pending++
		}
	}
	return locks
}

// enter returns when no other backup is reading the vhost.
func (v *vhostLocks) enter(ctx context.Context, vhost string) (err error) {
	lock := v.vhosts[vhost]
	lock.mu.Lock()
	defer lock.mu.Unlock()
	if lock.forgone || lock.conn != nil && !lock.conn.IsClosed() {
		return nil
	}
	lock.drop()
	if lock.conn, err = v.source.endpoint.Dial(ctx, vhost); err != nil {
		return err
	}
	if err = v.claim(ctx, lock.conn, vhost); err != nil {
		lock.drop()
	}
	if broker.IsUnownable(err) {
		lock.forgone = true
		v.source.observer.Log().Info("cannot lock the vhost, so no other backup may read it meanwhile", "vhost", vhost, "cause", err)
		return nil
	}
	return err
}

func (v *vhostLocks) claim(ctx context.Context, conn *broker.Conn, vhost string) error {
	announce := sync.OnceFunc(func() {
		v.source.observer.Log().Info("waiting for another backup to finish reading the vhost", "vhost", vhost)
	})
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); announce() {
		if err := conn.Lock(ctx); !errors.Is(err, broker.ErrExclusive) {
			return err
		}
		// The lock of a backup whose node died stays until that node is back.
		if err := conn.CheckUnowned(ctx, broker.LockQueue); err != nil && !errors.Is(err, broker.ErrExclusive) {
			return err
		}
		if err := wait.For(ctx, lockPoll); err != nil {
			return err
		}
	}
	return fmt.Errorf("another backup has held vhost %q for %v; wait for it, or close the connection that owns queue %q",
		vhost, lockPatience, broker.LockQueue)
}

// leave says that one of the vhost's queues will not be held again.
func (v *vhostLocks) leave(q queue) {
	if q.Type == config.Stream {
		return
	}
	lock := v.vhosts[q.Vhost]
	lock.mu.Lock()
	defer lock.mu.Unlock()
	if lock.pending--; lock.pending == 0 {
		lock.drop()
	}
}

func (v *vhostLocks) close() {
	for _, lock := range v.vhosts {
		lock.drop()
	}
}

func (l *vhostLock) drop() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}
