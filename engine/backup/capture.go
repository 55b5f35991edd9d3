package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// Each read that is cut off costs a quorum queue's messages a delivery.
	maxReads = 3
	// outagePatience is how long a broker may take to come back.
	outagePatience = time.Minute
	outagePoll     = 500 * time.Millisecond
	// returnPatience is how long the broker may hold a dead reader's messages: three
	// missed heartbeats, or from 4.3 a minute after the reader's node was lost.
	returnPatience = 90 * time.Second
	// A queue whose spool is no larger lets the next be read while it uploads.
	smallSpool = 1 << 20
)

// errNoBroker fails the job, which a rerun resumes.
var errNoBroker = errors.New("lost the broker")

// capture is the work on one classic or quorum queue, over as many reads as it takes.
type capture struct {
	*run

	queue queue
	reads int
	held  time.Duration
	// cutOff is the queue's state before a read whose connection was lost.
	cutOff *broker.QueueState
	// measuredCost is per message, from a read that ran over its estimate.
	measuredCost int64
	republished  int64
}

// captureQueue calls endTurn when another queue may be read, and leaveVhost
// when this one will not be held again.
func (r *run) captureQueue(ctx context.Context, q queue, endTurn, leaveVhost func()) (archive.Queue, error) {
	if entry, ruled := ruledOut(q); ruled {
		return entry, nil
	}
	c := &capture{run: r, queue: q}
	read, err := c.readWithRecovery(ctx)
	leaveVhost()

	var entry archive.Queue
	if err == nil {
		if read.bytes <= smallSpool {
			endTurn()
		}
		entry, err = read.store()
	} else if short, ok := shortfall(c.queue, err); ok {
		entry, err = short, nil
	}
	entry.HoldMillis, entry.RepublishedMessages = c.held.Milliseconds(), c.republished
	return entry, err
}

func (c *capture) readWithRecovery(ctx context.Context) (*reading, error) {
	var outage time.Time
	var announce sync.Once
	for {
		readsBefore := c.reads
		read, answered, err := c.attempt(ctx)
		if c.reads > readsBefore || outage.IsZero() {
			outage = time.Now()
		}
		queueIsDown := answered && errors.Is(err, broker.ErrUnavailable)
		switch {
		case err == nil, ctx.Err() != nil:
			return read, err
		case errors.Is(err, errOverEstimate) && c.reads < maxReads:
			continue
		case !mayPass(err), queueIsDown && c.reads == 0 && c.outwaited.Load():
			return nil, err
		case c.reads < maxReads && time.Since(outage) < c.options.patience():
			announce.Do(func() { c.queue.events.Log().Info("waiting for the queue to come back", "cause", err) })
		case queueIsDown:
			c.outwaited.Store(true)
			return nil, err
		default:
			return nil, fmt.Errorf("%w: %w; run the job again to resume", errNoBroker, err)
		}
		if err := wait.For(ctx, outagePoll); err != nil {
			return nil, err
		}
	}
}

// mayPass reports whether err is of a kind that a restart or a failover causes.
func mayPass(err error) bool {
	return errors.Is(err, broker.ErrConnectionLost) || errors.Is(err, broker.ErrUnavailable) || errors.Is(err, management.ErrUnreachable)
}

// attempt reports whether the broker answered, in which case any trouble is the queue's or its vhost's.
func (c *capture) attempt(ctx context.Context) (read *reading, answered bool, err error) {
	if err = c.locks.enter(ctx, c.queue.Vhost); err == nil {
		err = c.pool.Use(ctx, c.queue.Vhost, func(conn *broker.Conn) (err error) {
			answered = true
			if err := c.awaitReturn(ctx, conn); err != nil {
				return err
			}
			read, err = c.decideAndRead(ctx, conn)
			return err
		})
	}
	if !answered {
		return nil, broker.IsVhostRefusal(err), asOutage(err)
	}
	return read, true, err
}

// asOutage keeps a vhost that is still starting from looking like an aborted read.
func asOutage(dialErr error) error {
	if errors.Is(dialErr, broker.ErrAborted) {
		return fmt.Errorf("%w: %v", broker.ErrUnavailable, dialErr) //nolint:errorlint // Its class is what is being replaced.
	}
	return dialErr
}

// awaitReturn waits for the broker to notice that a read's connection is gone.
// Until then it holds that read's messages, and the queue looks short of them.
func (c *capture) awaitReturn(ctx context.Context, conn *broker.Conn) error {
	if c.cutOff == nil {
		return nil
	}
	method, _ := conn.Version.Method(c.queue.rules.Reader(conn.Version), *c.cutOff, c.job.Backup.RequeueStrategy)
	for deadline := time.Now().Add(returnPatience); time.Now().Before(deadline); {
		state, err := conn.Depth(ctx, c.queue.Name)
		if err != nil {
			return err
		}
		// A consumer goes in the same step that returns its messages; basic.get leaves no such trace.
		if state.Consumers <= c.cutOff.Consumers && (!method.Get || state.Ready >= c.cutOff.Ready) {
			break
		}
		if err := wait.For(ctx, outagePoll); err != nil {
			return err
		}
	}
	c.cutOff = nil
	return nil
}

// decideAndRead takes no message until every rule has agreed.
func (c *capture) decideAndRead(ctx context.Context, conn *broker.Conn) (*reading, error) {
	v, room, err := c.admit(ctx, conn)
	if err != nil {
		return nil, err
	}
	read := &reading{capture: c, survey: v}
	if room == nil {
		return read, nil
	}
	defer room.release()
	return read, read.take(ctx, conn, room)
}

// admit applies the rules. It returns no reservation for an empty queue that needs no reading.
func (c *capture) admit(ctx context.Context, conn *broker.Conn) (survey, *reservation, error) {
	for {
		v, err := c.surveyAlone(ctx, conn)
		if err != nil {
			return v, nil, err
		}
		objection := v.objection()
		switch {
		case v.state.Ready == 0 && (objection != nil || !v.mayHideMessages()):
			// With nothing to read, there is nothing to object to.
			return v, nil, c.ledger.update(ctx, c.queue, v.recorded, v.wear)
		case objection != nil:
			return v, nil, cmp.Or(c.ledger.update(ctx, c.queue, v.recorded, v.wear), objection)
		case v.forced || v.state.Ready == 0:
			return v, c.memory.force(v.memoryCost(0)), nil
		}

		waited := false
		room, err := c.memory.reserve(ctx, v.state.Ready, v.memoryCost(c.measuredCost), func() {
			waited = true
			c.queue.events.Log().Info("waiting for room in the broker's memory")
		})
		if err != nil || !waited {
			return v, room, err
		}
		// The queue may have changed meanwhile, so decide again now that there is room.
		room.cancel()
	}
}

// surveyAlone surveys the queue as it is now, once no other backup holds its messages.
func (c *capture) surveyAlone(ctx context.Context, conn *broker.Conn) (v survey, err error) {
	announce := sync.OnceFunc(func() { c.queue.events.Log().Info("waiting for another backup to release the queue") })
	for deadline := time.Now().Add(returnPatience); time.Now().Before(deadline); {
		if c.queue, err = c.catalogue.refresh(ctx, c.queue); err != nil {
			return v, err
		}
		if v, err = c.survey(ctx, conn, c.queue); err != nil || !v.heldByAnotherBackup() {
			return v, err
		}
		announce()
		if err := wait.For(ctx, outagePoll); err != nil {
			return v, err
		}
	}
	return v, refusal("another backup is holding its messages; take this one when that has ended")
}
