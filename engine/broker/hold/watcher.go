package hold

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	fastestPoll = 10 * time.Millisecond
	slowestPoll = 250 * time.Millisecond
	// The first poll of a window comes this many round trips later, so that most windows need none.
	pollAfterRoundTrips = 3
	// stallTimeout is how long a queue may have messages ready and deliver none.
	stallTimeout = 30 * time.Second
	// A silent single-active-consumer queue has switched to the application, which is waiting for our messages.
	takeoverTimeout = 5 * time.Second
	// A queue that has had nothing ready for this many polls is only passing on new messages.
	maxEmptyPolls = 20
)

// watcher decides when a read has reached the end of its queue. Silence proves
// nothing, so the watcher asks the queue.
type watcher struct {
	held    holder
	in      *receiver
	rescuer *rescuer
	abandon <-chan struct{}
	// roundTrip is what a poll costs.
	roundTrip time.Duration
	// usesGet means that the read has no consumer.
	usesGet bool
	// sawEmpty means that, at some moment, the queue had nothing ready.
	sawEmpty bool
}

// readToEnd calls take with rising targets, until no message that was ready
// throughout can be left. A quorum queue must also deliver every message that was
// returned earlier, or our messages would go back behind those.
func (w *watcher) readToEnd(ctx context.Context, take func(ctx context.Context, target int64) (reached bool, err error)) error {
	// Asking for more than is ready lets a busy queue be seen empty, but costs a wait on a quiet queue.
	for factor := int64(1); ; factor = min(factor*windowGrowth, minExtraMessages) {
		reached, err := take(ctx, w.in.progress().target)
		now := w.in.progress()
		room := now.limit() - (now.taken - now.copies)
		if !reached || w.sawEmpty && now.isQuorum || room <= 0 && !now.sawPriority {
			return err
		}
		ready, err := w.countReady(ctx)
		switch {
		case err != nil, ready <= 0 && now.isQuorum:
			return err
		case ready <= 0:
			return w.awaitSent(ctx)
		case room <= 0:
			return now.errAtLimit()
		case now.isQuorum:
			ready *= factor
		}
		w.in.setTarget(now.taken + min(ready, room))
	}
}

// awaitSent waits for what a classic queue has already sent. Its consumer has no
// prefetch limit, so that may be more than the read keeps.
func (w *watcher) awaitSent(ctx context.Context) error {
	err := w.held.reading().Sync(ctx)
	if now := w.in.progress(); err == nil && now.taken > now.limit() {
		return now.errAtLimit()
	}
	return err
}

// countReady leaves out the rescuer's copies.
func (w *watcher) countReady(ctx context.Context) (int64, error) {
	confirmed, now := w.rescuer.awaitConfirms(), w.in.progress()
	copies := confirmed - now.copies
	if now.start.Consumers > 0 {
		copies = 0 // The application may have taken the copies.
	}
	state, err := w.awaitAnswer(ctx, fastestPoll, ErrStalled)
	return state.Ready - copies, err
}

// awaitAnswer needs an open consumer. A count of no consumers then means that the queue did not answer the broker.
func (w *watcher) awaitAnswer(ctx context.Context, interval time.Duration, errTimeout error) (state broker.QueueState, err error) {
	answered, err := wait.Until(ctx, stallTimeout, interval, func() (_ bool, err error) {
		state, err = w.held.reading().Inspect(ctx, w.in.queue.Name)
		return state.Consumers > 0, err
	})
	if err == nil && !answered {
		err = errTimeout
	}
	return state, err
}

// await returns true when the count of answers reaches n, and false if the read is over before that.
func (w *watcher) await(ctx context.Context, n int64) (reached bool, err error) {
	w.in.setWakeAt(n)
	abandon := w.abandon
	if w.in.queue.Limited {
		// A message still on its way may be on its last delivery, so the window is read to its end.
		abandon = nil
	}
	history := pollHistory{lastAnswerAt: time.Now()}
	// A window that ends during a poll waits for the answer.
	interval := min(fastestPoll+pollAfterRoundTrips*w.roundTrip, slowestPoll)
	poll := time.NewTimer(interval)
	defer poll.Stop()
	for {
		switch now := w.in.progress(); {
		case now.stopped != nil && !now.isQuorum:
			return false, nil
		case now.answers() >= n:
			return true, nil
		}
		select {
		case <-w.in.wake:
		case <-abandon:
			return false, ErrAbandoned
		case <-w.held.reading().Done():
			return false, w.held.reading().Err()
		case <-poll.C:
			if empty, err := w.poll(ctx, &history); err != nil || empty && w.in.progress().answers() < n {
				return false, err
			}
			interval = min(2*interval, slowestPoll)
			poll.Reset(interval)
		}
	}
}

type pollHistory struct {
	answers      int64
	lastAnswerAt time.Time
	emptyPolls   int
}

// poll reports whether the queue has no more to deliver.
func (w *watcher) poll(ctx context.Context, h *pollHistory) (empty bool, err error) {
	state, err := w.held.reading().Inspect(ctx, w.in.queue.Name)
	if err != nil {
		return false, err
	}
	now := w.in.progress()
	quiet := now.answers() == h.answers
	if !quiet {
		h.answers, h.lastAnswerAt = now.answers(), time.Now()
	}
	// Our consumer is open, so a count of no consumers means that the queue did not answer the broker.
	if state.Ready == 0 && state.Consumers > 0 && !w.usesGet {
		h.emptyPolls++
		w.sawEmpty = true
	} else {
		h.emptyPolls = 0
	}
	if h.emptyPolls >= maxEmptyPolls || quiet && h.emptyPolls >= pollsToConfirmEmpty(now) {
		return true, nil
	}
	takenOver := w.in.version.MayBeTakenOver(w.in.queue) && w.held.windows() > 1 && state.Ready > 0
	if silence := time.Since(h.lastAnswerAt); silence > stallTimeout || takenOver && silence > takeoverTimeout {
		return false, ErrStalled
	}
	return false, nil
}

// pollsToConfirmEmpty is higher for a quorum queue, whose leader counts messages as
// delivered before the local replica has sent them. If only a few messages are
// missing, the application has probably consumed them.
func pollsToConfirmEmpty(p progress) int {
	const few = 100
	switch {
	case !p.isQuorum:
		return 2
	case p.start.Consumers > 0 && p.target-p.answers() <= few:
		return 4
	default:
		return 12
	}
}
