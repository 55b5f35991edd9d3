package queue

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Locks keep two backups from reading one vhost at once: each would see the queues
// that the other holds as empty. Every job locks vhosts in sorted order, and frees
// a vhost whatever happens to the next, so no two jobs can deadlock.
type Locks struct {
	client  *amqp091.Client
	shard   config.Shard
	earlier storedLedger
	log     *slog.Logger
	vhosts  map[string]*vhostLock
}

type vhostLock struct {
	mu sync.Mutex
	// pending counts the vhost's queues that may yet be held.
	pending int
	locks   []*amqp091.Lock
	access  vhostAccess
}

func (v *vhostLock) held() bool {
	return !slices.ContainsFunc(v.locks, func(lock *amqp091.Lock) bool { return !lock.Held() })
}

// await takes all the locks anew, or none.
func (v *vhostLock) await(ctx context.Context, onWait func()) error {
	v.release()
	for _, lock := range v.locks {
		if err := lock.Await(ctx, onWait); err != nil {
			v.release()
			return err
		}
	}
	return nil
}

func (v *vhostLock) release() {
	for _, lock := range v.locks {
		lock.Release()
	}
}

// vhostAccess is what a job gets from asking for a vhost's lock.
type vhostAccess struct {
	// noLock is why other backups cannot be kept out, or nil.
	noLock error
	ledger *ledger
}

// NewLocks takes no lock yet. The store may have the delivery ledger of an earlier release.
func NewLocks(b *discover.Broker, shard config.Shard, store storage.Store, log *slog.Logger) *Locks {
	return &Locks{client: b.Client, shard: shard, earlier: storedLedger{store: store, cluster: b.Cluster}, log: log, vhosts: map[string]*vhostLock{}}
}

// Expect announces queues that are to be captured or previewed. No queue may be in progress during the call.
func (l *Locks) Expect(queues []discover.Queue) {
	for _, q := range queues {
		if q.IsStream() {
			continue
		}
		if l.vhosts[q.Vhost] == nil {
			l.vhosts[q.Vhost] = &vhostLock{locks: l.client.NewLocks(q.Vhost, l.shard)}
		}
		l.vhosts[q.Vhost].pending++
	}
}

// Done says that an expected queue will not be held again. The last queue of a vhost frees its lock.
func (l *Locks) Done(q discover.Queue) {
	if q.IsStream() {
		return
	}
	v := l.vhosts[q.Vhost]
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.pending--; v.pending == 0 {
		v.release()
	}
}

// Close frees every lock.
func (l *Locks) Close() {
	for _, v := range l.vhosts {
		v.release()
	}
}

// acquire returns when no other backup is reading the vhost, or this user turns out to be unable to lock it.
func (l *Locks) acquire(ctx context.Context, vhost string) (_ vhostAccess, err error) {
	v := l.vhosts[vhost]
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.access.noLock == nil && !v.held() {
		err = v.await(ctx, func() { l.log.Info("waiting for another backup to finish reading the vhost", "vhost", vhost) })
		v.access, err = l.newAccess(vhost, false, err)
	}
	return v.access, err
}

// preview finds what acquire would return, without taking the lock.
func (l *Locks) preview(ctx context.Context, conn *amqp091.Conn, vhost string) (_ vhostAccess, err error) {
	v := l.vhosts[vhost]
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.access.ledger == nil {
		v.access, err = l.newAccess(vhost, true, conn.CheckLock(ctx))
	}
	return v.access, err
}

func (l *Locks) newAccess(vhost string, dryRun bool, lockErr error) (vhostAccess, error) {
	if lockErr != nil && !errors.Is(lockErr, amqp091.ErrNoLock) {
		return vhostAccess{}, lockErr
	}
	return vhostAccess{noLock: lockErr, ledger: &ledger{client: l.client.Management, vhost: vhost, earlier: l.earlier, readOnly: dryRun}}, nil
}
