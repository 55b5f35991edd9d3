package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// A claim keeps a job from running on two machines at once, which the lock on
// its checkpoint cannot. It is an exclusive queue, so it ends with its
// connection however the process ends.

// claimPatience lets the broker notice that a killed run's connection is gone.
const claimPatience = 5 * time.Second

var errRunningElsewhere = errors.New("the same job is already running against this target; " +
	"wait for it, or, if its machine has died, a minute for the broker to notice")

func (r *restore) claimQueue() QueueName {
	return QueueName{Vhost: r.transfers[0].Target.Vhost, Name: ownName("running", r.fingerprint(r.backup.Checksum, nil))}
}

// checkUnclaimed returns errRunningElsewhere if another run has the claim.
func (r *restore) checkUnclaimed(ctx context.Context) error {
	if len(r.transfers) == 0 {
		return nil
	}
	queue := r.claimQueue()
	v := r.target.vhosts[queue.Vhost]
	if !v.open || v.after != nil && !v.after.Has(definitions.QueueKey(queue.Vhost, queue.Name)) {
		return nil
	}
	return r.target.pool.Use(ctx, queue.Vhost, func(conn *broker.Conn) error {
		err := whenUnclaimed(func() error { return conn.CheckUnowned(ctx, queue.Name) })
		if errors.Is(err, broker.ErrDenied) || errors.Is(err, broker.ErrUnavailable) {
			r.forgoClaim(err)
			return nil
		}
		return err
	})
}

// forgoClaim lets the job run without one: its user may only publish, its vhost
// is at its limit of queues, or the last run's claim is on a node that is down.
func (r *restore) forgoClaim(cause error) {
	r.target.unclaimable = true
	r.skip(fmt.Sprintf("whether the same job is running on another machine, as queue %s cannot be had: %v", r.claimQueue(), cause))
}

func (r *restore) claim(ctx context.Context) (release func(), err error) {
	if r.target.unclaimable {
		return func() {}, nil
	}
	queue := r.claimQueue()
	conn, err := r.target.endpoint.Dial(ctx, queue.Vhost)
	if err != nil {
		return nil, err
	}
	err = whenUnclaimed(func() error { return conn.Own(ctx, queue.Name) })
	if err == nil {
		// An interrupted job does not wait for a goodbye from a broker that may be silent.
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, conn.Abort) })
		return func() { stop(); conn.Close() }, nil
	}
	conn.Close()
	if broker.IsUnownable(err) {
		r.forgoClaim(err)
		return func() {}, nil
	}
	return nil, err
}

// whenUnclaimed repeats a request for as long as a dead run's claim may linger.
func whenUnclaimed(request func() error) error {
	for deadline := time.Now().Add(claimPatience); time.Now().Before(deadline); time.Sleep(recountInterval) {
		if err := request(); !errors.Is(err, broker.ErrExclusive) {
			return err
		}
	}
	return errRunningElsewhere
}
