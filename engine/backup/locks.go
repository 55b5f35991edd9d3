package backup

import (
	"context"
	"errors"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// access is the standing that a job has in a vhost.
type access struct {
	// noLock is why other backups cannot be kept out, if they cannot.
	noLock error
	ledger *ledger
}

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
	lock    *amqp091.Lock
	access  access
}

func newVhostLocks(source *source, queues []queue) *vhostLocks {
	locks := &vhostLocks{source: source, vhosts: map[string]*vhostLock{}}
	locks.expect(queues)
	return locks
}

// expect announces queues that are to be read. None may be being read meanwhile.
func (v *vhostLocks) expect(queues []queue) {
	for _, q := range queues {
		if q.Type == config.Stream {
			continue
		}
		if v.vhosts[q.Vhost] == nil {
			v.vhosts[q.Vhost] = &vhostLock{lock: v.source.endpoint.NewLock(q.Vhost)}
		}
		v.vhosts[q.Vhost].pending++
	}
}

// enter returns when no other backup is reading the vhost, or the lock proves out of this user's reach.
func (v *vhostLocks) enter(ctx context.Context, vhost string) (access, error) {
	l := v.vhosts[vhost]
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.access.noLock != nil || l.lock.Held() {
		return l.access, nil
	}
	l.access = access{ledger: v.source.newLedger(vhost)}
	err := l.lock.Await(ctx, func() {
		v.source.observer.Log().Info("waiting for another backup to finish reading the vhost", "vhost", vhost)
	})
	if err != nil {
		l.lock.Release()
	}
	if errors.Is(err, amqp091.ErrNoLock) {
		l.access.noLock, err = err, nil
	}
	return l.access, err
}

// leave says that one of the vhost's queues will not be held again.
func (v *vhostLocks) leave(q queue) {
	if q.Type == config.Stream {
		return
	}
	l := v.vhosts[q.Vhost]
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending--; l.pending == 0 {
		l.lock.Release()
	}
}

func (v *vhostLocks) close() {
	for _, l := range v.vhosts {
		l.lock.Release()
	}
}
