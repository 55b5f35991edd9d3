package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	superviseInterval = 100 * time.Millisecond
	// saveInterval is within any checkpoint_interval_secs.
	saveInterval = 500 * time.Millisecond
	// After a stop, this is how long confirms may pause before they are given
	// up. A blocked broker reads no more, so it soon has none left to send.
	stopPatience        = 4 * time.Second
	blockedStopPatience = 1500 * time.Millisecond
	blockedLogInterval  = 15 * time.Second
)

var errSilent = errors.New("the target has stopped answering")

// supervise returns the context for calls to the broker. It outlives stop
// while confirms keep coming, and ends when they have stalled. Meanwhile the
// checkpoint follows them, even if the pump itself is waiting.
func (p *pump) supervise(stop context.Context) (_ context.Context, release func()) {
	ctx, abort := context.WithCancelCause(context.WithoutCancel(stop))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		abort(p.watch(ctx, stop))
	}()
	return ctx, func() { abort(nil); <-ended }
}

func (p *pump) watch(ctx, stop context.Context) error {
	ticker := time.NewTicker(superviseInterval)
	defer ticker.Stop()
	stallTimeout := cmp.Or(p.options.StallTimeout, defaultStallTimeout)
	start := time.Now()
	progressAt, savedAt, loggedAt := start, start, start
	silence := silence{since: start}
	var seen int64
	for stopping := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		now, confirmed := time.Now(), p.sink.Confirmed()
		silence.observe(confirmed, p.sent.Load())
		blocked, quiet := p.isBlocked(ctx, stop, &silence), now.Sub(progressAt)
		switch {
		case confirmed > seen || !stopping && stop.Err() != nil:
			progressAt, seen, stopping = now, confirmed, stop.Err() != nil
		case stopping:
			if blocked && quiet > blockedStopPatience {
				return context.Cause(stop)
			}
			if quiet > stopPatience {
				return fmt.Errorf("%w, and %w", context.Cause(stop), errSilent)
			}
		case blocked || confirmed == p.sent.Load():
			progressAt = now
		case quiet > stallTimeout:
			return fmt.Errorf("the target has confirmed nothing for %v, and reports no alarm; check its health and the network", stallTimeout)
		}
		if blocked && now.Sub(loggedAt) > blockedLogInterval {
			p.events.Log().Warn("still blocked by an alarm on the target")
			loggedAt = now
		}
		if now.Sub(savedAt) >= saveInterval {
			if err := p.save(ctx); err != nil {
				return err
			}
			savedAt = now
		}
	}
}

// silence is a time in which confirms are due, and none comes.
type silence struct {
	since     time.Time
	confirmed int64
	// alarmed means that an alarm explains it, although the connection was not told of one.
	alarmed bool
}

func (s *silence) observe(confirmed, sent int64) {
	if confirmed > s.confirmed || confirmed == sent {
		s.since, s.confirmed = time.Now(), confirmed
	}
}

func (p *pump) isBlocked(ctx, stop context.Context, s *silence) bool {
	if p.sink.Blocked() {
		return true
	}
	if stop.Err() != nil {
		return s.alarmed
	}
	if alarmed := time.Since(s.since) > alarmPoll && p.alarms.active(ctx, p.transfer.Target.Vhost); alarmed != s.alarmed {
		s.alarmed = alarmed
		p.logAlarm("a node is low on disk or memory", alarmed)
	}
	return s.alarmed
}
