package backup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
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

	queue      queue
	access     access
	spoolShare spoolShare
	reads      int
	held       time.Duration
	// cutOff is what was known before a read whose connection was lost.
	cutOff *survey
	// measuredCost is per message, from a read that ran over its estimate.
	measuredCost int64
	republished  int64
	effects      []reason.Reason
	account      account
}

// captureQueue calls endTurn when another queue may be read, and leaveVhost
// when this one will not be held again.
func (r *run) captureQueue(ctx context.Context, q queue, endTurn, leaveVhost func()) (manifest.Queue, error) {
	if entry, ruled := ruledOut(q); ruled {
		return entry, nil
	}
	c := &capture{run: r, queue: q, spoolShare: spoolShare{budget: r.spool}}
	defer c.spoolShare.release()
	read, err := c.readWithRecovery(ctx)
	leaveVhost()

	var entry manifest.Queue
	if err == nil {
		if read.bytes <= smallSpool {
			endTurn()
		}
		entry, err = read.store()
		if q.Type == config.Classic {
			recordUnseen(&entry, c.account.unseenOfClassic())
		} else {
			r.accounts.Store(q.key(), c.account)
		}
	} else if short, ok := shortfall(c.queue, err); ok {
		entry, err = short, nil
	}
	entry.HoldMillis, entry.RepublishedMessages, entry.Effects = c.held.Milliseconds(), c.republished, c.effects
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
	if c.access, err = c.locks.enter(ctx, c.queue.Vhost); err == nil {
		err = c.pool.Use(ctx, c.queue.Vhost, func(conn *amqp091.Conn) (err error) {
			answered = true
			if err := c.awaitReturn(ctx, conn); err != nil {
				return err
			}
			read, err = c.decideAndRead(ctx, conn)
			return err
		})
	}
	if !answered {
		return nil, amqp091.IsVhostRefusal(err), asOutage(err)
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
func (c *capture) awaitReturn(ctx context.Context, conn *amqp091.Conn) error {
	if c.cutOff == nil {
		return nil
	}
	before, method := c.cutOff.State, safety.Decide(c.cutOff.Facts).Method
	for deadline := time.Now().Add(returnPatience); time.Now().Before(deadline); {
		state, err := conn.Depth(ctx, c.queue.Name)
		if err != nil {
			return err
		}
		// A consumer goes in the same step that returns its messages; basic.get leaves no such trace.
		if state.Consumers <= before.Consumers && (!method.Get || state.Ready >= before.Ready) {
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
func (c *capture) decideAndRead(ctx context.Context, conn *amqp091.Conn) (*reading, error) {
	v, room, err := c.admit(ctx, conn)
	if err != nil {
		return nil, err
	}
	read := &reading{capture: c, survey: v, room: room}
	if room != nil {
		if err := read.take(ctx, conn); err != nil {
			return nil, err
		}
	}
	c.account = account{survey: read.survey, attached: v.State.Consumers > 0, unproven: room == nil && v.zeroNeedsProof(), released: time.Now()}
	if missing := read.survey.State.Ready - read.taken; missing > 0 && read.short.Code == "" {
		if err := c.findMissing(ctx, conn, read.taken, missing); err != nil {
			read.discard(ctx)
			return nil, err
		}
	}
	return read, nil
}

// findMissing looks for messages that were counted, and not delivered. They were
// purged, expired or consumed, or another client has them.
func (c *capture) findMissing(ctx context.Context, conn *amqp091.Conn, taken, missing int64) error {
	state, err := conn.Depth(ctx, c.queue.Name)
	if err != nil || c.account.attached {
		return err
	}
	if c.account.attached = state.Consumers > 0; c.queue.Type == config.Quorum {
		return nil
	}
	totals, err := c.catalogue.totalsOf(ctx, c.queue.Vhost, c.queue.Name)
	if err == nil {
		c.account.missed = max(0, min(missing, *totals.Messages-taken-c.account.survey.held))
	}
	return err
}
