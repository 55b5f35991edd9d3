package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

const (
	defaultStallTimeout = 5 * time.Minute
	watchInterval       = 100 * time.Millisecond
	// saveInterval is within any checkpoint_interval_secs.
	saveInterval = 500 * time.Millisecond
	// After a stop, these say how long to wait for the next confirm. A blocked
	// broker reads no more, so it soon has no confirms left to send.
	stopTimeout        = 4 * time.Second
	blockedStopTimeout = 1500 * time.Millisecond
	blockedLogInterval = 15 * time.Second
)

var errNoAnswer = errors.New("the target has stopped answering")

// watchdog gives up on a broker that has stopped confirming. It also saves the
// checkpoint as confirms come, since the sender may be waiting for storage.
type watchdog struct {
	tracker      *tracker
	alarms       *alarmPoller
	log          *slog.Logger
	stallTimeout time.Duration

	// since is when a confirm last came, or none was due.
	since, loggedAt time.Time
	// alarmed is an alarm that the sink's connection was not told of.
	alarmed bool
}

// start returns the context for one queue's calls to the broker. That context
// outlives stop while confirms keep coming, and ends when they have stalled.
func (w *watchdog) start(stop context.Context) (_ context.Context, end func()) {
	ctx, abort := context.WithCancelCause(context.WithoutCancel(stop))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		abort(w.watch(ctx, stop))
	}()
	return ctx, func() { abort(nil); <-ended }
}

func (w *watchdog) watch(ctx, stop context.Context) error {
	w.since = time.Now()
	progressAt, savedAt := time.Now(), time.Now()
	var seen int64
	for ticks, stopping := time.Tick(watchInterval), false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		now, confirmed := time.Now(), w.tracker.sink.Confirmed()
		idle, quiet := confirmed == w.tracker.sent.Load(), now.Sub(progressAt)
		switch blocked := w.detectBlock(ctx, confirmed > seen || idle, stop.Err() != nil); {
		case confirmed > seen || !stopping && stop.Err() != nil:
			progressAt, seen, stopping = now, confirmed, stop.Err() != nil
		case stopping && blocked && quiet > blockedStopTimeout:
			return context.Cause(stop)
		case stopping && quiet > stopTimeout:
			return fmt.Errorf("%w, and %w", context.Cause(stop), errNoAnswer)
		case stopping:
		case blocked || idle:
			progressAt = now
		case quiet > w.stallTimeout:
			return fmt.Errorf("the target has confirmed nothing for %v, and reports no alarm. Check the target's health and the network", w.stallTimeout)
		}
		if now.Sub(savedAt) >= saveInterval {
			if err := w.tracker.saveIfAdvanced(ctx); err != nil {
				return err
			}
			savedAt = now
		}
	}
}

// detectBlock reports whether publishing is blocked now. Once stopping, it asks the broker nothing more.
func (w *watchdog) detectBlock(ctx context.Context, progressing, stopping bool) (blocked bool) {
	if progressing {
		w.since = time.Now()
	}
	if blocked = w.tracker.sink.Blocked(); !blocked && !stopping {
		if alarmed := time.Since(w.since) > alarmInterval && w.alarms.poll(ctx, w.tracker.queue.Target.Vhost); alarmed != w.alarmed {
			w.alarmed = alarmed
			logAlarm(w.log, "a node is low on disk or memory", alarmed)
		}
	}
	if blocked = blocked || w.alarmed; !blocked || w.loggedAt.IsZero() {
		w.loggedAt = time.Now()
	} else if time.Since(w.loggedAt) > blockedLogInterval {
		w.log.Warn("still blocked by an alarm on the target")
		w.loggedAt = time.Now()
	}
	return blocked
}

const (
	alarmInterval = time.Second
	// alarmTimeout bounds one request, and how long its answer counts.
	alarmTimeout = 10 * time.Second
)

// alarmPoller tells whether any node of the target has an alarm. The stream protocol
// announces none, and a new stream connection learns only of its own node's.
type alarmPoller struct {
	client   *amqp091.Client
	requests sync.WaitGroup

	mu sync.Mutex
	// nextAt is when to ask again, and alarmedAt when the answer was last yes.
	nextAt, alarmedAt time.Time
}

// poll returns the last answer at once, and asks again in the background if that is due.
func (p *alarmPoller) poll(ctx context.Context, vhost string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.After(p.nextAt) {
		p.nextAt = now.Add(alarmTimeout)
		p.requests.Go(func() { p.record(hasAlarm(ctx, p.client, vhost)) })
	}
	return time.Since(p.alarmedAt) < 2*alarmTimeout
}

func (p *alarmPoller) record(alarmed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nextAt, p.alarmedAt = time.Now().Add(alarmInterval), time.Time{}
	if alarmed {
		p.alarmedAt = time.Now()
	}
}

// hasAlarm is false for a target that cannot be asked, so that the stall timeout ends the restore.
func hasAlarm(ctx context.Context, client *amqp091.Client, vhost string) bool {
	ctx, cancel := context.WithTimeout(ctx, alarmTimeout)
	defer cancel()
	if client.Management != nil {
		if alarms, err := client.Management.Alarms(ctx); err == nil {
			return len(alarms) > 0
		}
	}
	pool := client.NewPool()
	defer pool.Close()
	return errors.Is(trial.UntilBlocked(ctx, pool, vhost, func(ctx context.Context, conn *amqp091.Conn) error {
		_, err := trial.MayWrite(ctx, conn, "")
		return err
	}), trial.ErrBlocked)
}

func logAlarm(log *slog.Logger, reason string, blocked bool) {
	if blocked {
		log.Warn("blocked by an alarm on the target. The restore continues when the alarm clears", "reason", reason)
	} else {
		log.Info("the target's alarm has cleared")
	}
}
