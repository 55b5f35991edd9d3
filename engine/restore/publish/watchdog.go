package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

const (
	watchInterval = 100 * time.Millisecond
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
	alarms       *alarmPoller
	stallTimeout time.Duration
}

// start returns the context for one queue's calls to the broker. That context
// outlives stop while confirms keep coming, and ends when they have stalled.
func (w watchdog) start(stop context.Context, vhost string, sink sink, tracker *tracker, log *slog.Logger) (_ context.Context, end func()) {
	ctx, abort := context.WithCancelCause(context.WithoutCancel(stop))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		abort(w.watch(ctx, stop, tracker, &blockDetector{alarms: w.alarms, vhost: vhost, sink: sink, log: log, since: time.Now()}))
	}()
	return ctx, func() { abort(nil); <-ended }
}

func (w watchdog) watch(ctx, stop context.Context, tracker *tracker, detector *blockDetector) error {
	progressAt, savedAt := time.Now(), time.Now()
	var seen int64
	for ticks, stopping := time.Tick(watchInterval), false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		now, confirmed := time.Now(), tracker.sink.Confirmed()
		idle, quiet := confirmed == tracker.sent.Load(), now.Sub(progressAt)
		switch blocked := detector.update(ctx, confirmed > seen || idle, stop.Err() != nil); {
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
			if err := tracker.saveIfAdvanced(ctx); err != nil {
				return err
			}
			savedAt = now
		}
	}
}

// blockDetector finds out whether an alarm explains why one queue's confirms do not come.
type blockDetector struct {
	alarms *alarmPoller
	vhost  string
	sink   sink
	log    *slog.Logger

	// since is when a confirm last came, or none was due.
	since, loggedAt time.Time
	// alarmed is an alarm that the sink's connection was not told of.
	alarmed bool
}

// update reports whether publishing is blocked now. Once stopping, it asks the broker nothing more.
func (d *blockDetector) update(ctx context.Context, progressing, stopping bool) (blocked bool) {
	if progressing {
		d.since = time.Now()
	}
	if blocked = d.sink.Blocked(); !blocked && !stopping {
		if alarmed := time.Since(d.since) > alarmInterval && d.alarms.poll(ctx, d.vhost); alarmed != d.alarmed {
			d.alarmed = alarmed
			logAlarm(d.log, "a node is low on disk or memory", alarmed)
		}
	}
	if blocked = blocked || d.alarmed; !blocked || d.loggedAt.IsZero() {
		d.loggedAt = time.Now()
	} else if time.Since(d.loggedAt) > blockedLogInterval {
		d.log.Warn("still blocked by an alarm on the target")
		d.loggedAt = time.Now()
	}
	return blocked
}
