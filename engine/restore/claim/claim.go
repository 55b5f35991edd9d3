// Package claim keeps two restores from filling one queue, and keeps a backup
// from hiding a queue's messages while a restore counts them.
//
// A claim is one exclusive queue in each vhost, so it ends with its connection
// however the process ends. Its arguments list the claimed queues. A restore
// declares its own claim before it reads the others, so of two restores at least
// one sees the other.
package claim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/lanes"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

const (
	// releaseTimeout lets the broker notice that a killed run's connection is
	// gone, and lets a short backup finish.
	releaseTimeout = 5 * time.Second
	// busyTimeout is how long a restore waits for other restores into a vhost.
	busyTimeout = time.Hour
	firstPause  = 200 * time.Millisecond
	lastPause   = 5 * time.Second
	// These bound the wait for a broker that does not answer. An interrupted job has already waited.
	closeTimeout, interruptedCloseTimeout = 4 * time.Second, 100 * time.Millisecond
)

var errLost = errors.New("the restore has stopped, because it lost the connection that kept other restores out of its queues. " +
	"Check that no other restore is filling them, and run this one again to resume")

// Set is one restore's claims. Only [Set.Check] is safe for concurrent use.
type Set struct {
	client *amqp091.Client
	others otherClaims
	log    *slog.Logger
	// wanted has the queues to claim, by vhost.
	wanted map[string][]*plan.Queue
	// maxConnections bounds the vhosts with a claim, since each takes a connection.
	maxConnections int

	// mu guards held while vhosts are tried side by side.
	mu sync.Mutex
	// held has nil for a vhost in which no claim can be declared.
	held map[string]*amqp091.Lock
}

// NewSet returns the claims on the queues that get messages, none of them taken yet.
func NewSet(client *amqp091.Client, pool *amqp091.Pool, queues []*plan.Queue, maxConnections int, log *slog.Logger) *Set {
	wanted := plan.ByVhost(plan.Filter(queues, func(q *plan.Queue) bool { return q.Messages > 0 }))
	return &Set{
		client: client, log: log, wanted: wanted, maxConnections: maxConnections, held: map[string]*amqp091.Lock{},
		others: otherClaims{management: client.Management, pool: pool, onDownNode: new(sync.Map)},
	}
}

// Take claims the queues of each vhost that has no claim yet. It also keeps
// backups out of those vhosts, until [Set.AdmitBackups].
func (s *Set) Take(ctx context.Context) (map[string]plan.Claim, error) {
	return s.retry(ctx, s.take, busyTimeout)
}

// Look reports what Take would find, and declares nothing.
func (s *Set) Look(ctx context.Context) (map[string]plan.Claim, error) {
	return s.retry(ctx, s.look, 0)
}

// attempt examines one vhost. With last set, the restore no longer waits for a backup.
type attempt func(ctx context.Context, vhost string, last bool) (plan.Claim, error)

// retry holds nothing while it waits, so that restores cannot deadlock.
func (s *Set) retry(ctx context.Context, try attempt, timeout time.Duration) (map[string]plan.Claim, error) {
	vhosts := slices.DeleteFunc(slices.Sorted(maps.Keys(s.wanted)), func(vhost string) bool {
		_, tried := s.held[vhost]
		return tried
	})
	began := time.Now()
	busyAt, announced := began, false
	// Later rounds go in order, so that of two restores one gives way at the first vhost that they share.
	round := s.tryAhead(ctx, vhosts, try)
	for pause, last := firstPause, false; ; pause, round = min(2*pause, lastPause), try {
		findings, inUse, err := tryEach(ctx, vhosts, round, last, time.Since(began) < timeout)
		if err != nil || inUse == "" {
			return findings, err
		}
		s.Release(vhosts...)
		left := releaseTimeout - time.Since(busyAt)
		if findings[inUse].Busy {
			busyAt, left = time.Now(), timeout-time.Since(began)
			if !announced && time.Since(began) > releaseTimeout {
				s.log.InfoContext(ctx, "waiting for other restores into the vhost", "vhost", inUse)
				announced = true
			}
		}
		last = left <= 0
		// Two restores that saw each other must not retry at the same moment.
		if err := wait.For(ctx, min(left, pause/2+rand.N(pause))); err != nil { //nolint:gosec // Jitter needs no secrecy.
			return nil, err
		}
	}
}

// tryAhead makes the first attempts at a distant broker's vhosts side by side, and returns an attempt that gives their outcomes.
func (s *Set) tryAhead(ctx context.Context, vhosts []string, try attempt) attempt {
	width := s.width()
	if width == 1 || len(s.wanted) > s.maxConnections {
		return try
	}
	found, errs := make([]plan.Claim, len(vhosts)), make([]error, len(vhosts))
	var group errgroup.Group
	group.SetLimit(width)
	for i, vhost := range vhosts {
		group.Go(func() error {
			found[i], errs[i] = try(ctx, vhost, false)
			return nil
		})
	}
	_ = group.Wait() // errs has the errors.
	return func(_ context.Context, vhost string, _ bool) (plan.Claim, error) {
		i := slices.Index(vhosts, vhost)
		return found[i], errs[i]
	}
}

// width is how many vhosts are asked at once.
func (s *Set) width() int { return lanes.Width(s.client.RoundTrip(), 1, plan.MaxWidth) }

// tryEach stops at the first vhost that is in use, if the restore may still wait for it.
func tryEach(ctx context.Context, vhosts []string, try attempt, last, mayWaitIfBusy bool) (findings map[string]plan.Claim, inUse string, _ error) {
	findings = map[string]plan.Claim{}
	for _, vhost := range vhosts {
		found, err := try(ctx, vhost, last)
		if err != nil {
			return nil, "", err
		}
		findings[vhost] = found
		if found.Busy && mayWaitIfBusy || !last && (len(found.Taken) > 0 || found.Busy || found.BackupReading) {
			return findings, vhost, nil
		}
	}
	return findings, "", nil
}

func (s *Set) look(ctx context.Context, vhost string, _ bool) (plan.Claim, error) {
	lock := s.client.NewLock(vhost)
	lockErr := lock.Peek(ctx)
	closed := lock.Conn() == nil
	lock.Release()
	if closed {
		return closedVhost(lockErr)
	}
	return s.findOthers(ctx, vhost, noSlot, lockErr)
}

func (s *Set) take(ctx context.Context, vhost string, last bool) (plan.Claim, error) {
	if s.isFull() {
		found, err := s.look(ctx, vhost, last)
		if !found.Closed {
			s.keep(vhost, nil)
			found.Unchecked = errors.New("the user's connection limit leaves no connection for a claim")
		}
		return found, err
	}
	lock := s.client.NewLock(vhost)
	lockErr := lock.Try(ctx)
	if errors.Is(lockErr, amqp091.ErrNoLock) {
		lockErr = lock.Peek(ctx)
	}
	if lock.Conn() == nil {
		return closedVhost(lockErr)
	}
	s.keep(vhost, lock)
	if errors.Is(lockErr, broker.ErrExclusive) && !last {
		// The holder may be a restore that is about to read the claims. A claim declared now would only make that restore retry.
		return s.findOthers(ctx, vhost, noSlot, lockErr)
	}
	own, declareErr := declare(ctx, lock.Conn(), s.wanted[vhost])
	if declareErr != nil && !errors.Is(declareErr, errNoFreeSlot) && !amqp091.IsUnownable(declareErr) {
		return plan.Claim{}, fmt.Errorf("claim queues in vhost %q: %w", vhost, declareErr)
	}
	found, err := s.findOthers(ctx, vhost, own, lockErr)
	if errors.Is(declareErr, errNoFreeSlot) {
		found.Busy = len(found.Taken) == 0
	} else if declareErr != nil {
		// The user may only publish, or the vhost is at its limit of queues.
		found.Unchecked = fmt.Errorf("could not declare the claim queue: %w", declareErr)
	}
	return found, err
}

func (s *Set) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held) >= s.maxConnections
}

func (s *Set) keep(vhost string, lock *amqp091.Lock) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[vhost] = lock
}

func closedVhost(dialErr error) (plan.Claim, error) {
	if amqp091.IsClosedVhost(dialErr) {
		return plan.Claim{Closed: true}, nil
	}
	return plan.Claim{}, dialErr
}

// findOthers reads the other claims, and with them tells who holds the vhost's lock.
func (s *Set) findOthers(ctx context.Context, vhost, own string, lockErr error) (plan.Claim, error) {
	locked := errors.Is(lockErr, broker.ErrExclusive)
	if lockErr != nil && !locked && !amqp091.IsUnownable(lockErr) {
		return plan.Claim{}, fmt.Errorf("check lock of vhost %q: %w", vhost, lockErr)
	}
	found, others, err := s.others.find(ctx, vhost, own, s.wanted[vhost])
	if err != nil {
		return found, fmt.Errorf("read claims in vhost %q: %w", vhost, err)
	}
	// A restore holds the lock too, while it counts.
	found.Busy = (found.Busy || locked && others) && len(found.Taken) == 0
	found.BackupReading = locked && !others
	return found, nil
}

// AdmitBackups lets backups read the vhosts again, and keeps the claims.
func (s *Set) AdmitBackups(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(s.width())
	for vhost, lock := range s.held {
		if lock == nil {
			continue
		}
		group.Go(func() error {
			if err := lock.Unlock(ctx); err != nil {
				return fmt.Errorf("unlock vhost %q: %w", vhost, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Check fails if the vhost's claim has ended.
func (s *Set) Check(vhost string) error {
	if lock := s.held[vhost]; lock != nil && lock.Conn().IsClosed() {
		return errLost
	}
	return nil
}

// Release ends the claims in the given vhosts. Take claims them again.
func (s *Set) Release(vhosts ...string) {
	var closing sync.WaitGroup
	for _, vhost := range vhosts {
		if lock := s.held[vhost]; lock != nil {
			closing.Go(lock.Release)
		}
		delete(s.held, vhost)
	}
	closing.Wait()
}

// Close ends every claim. It waits less for the broker if ctx has ended.
func (s *Set) Close(ctx context.Context) {
	timeout := closeTimeout
	if ctx.Err() != nil {
		timeout = interruptedCloseTimeout
	}
	for _, lock := range s.held {
		if lock != nil {
			defer time.AfterFunc(timeout, lock.Conn().Abort).Stop()
		}
	}
	s.Release(slices.Collect(maps.Keys(s.held))...)
}
