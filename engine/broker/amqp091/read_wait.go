package amqp091

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	firstPoll = 10 * time.Millisecond
	lastPoll  = 250 * time.Millisecond
	// stallTimeout is how long a queue may keep its ready messages from us.
	stallTimeout = 30 * time.Second
	// A single-active-consumer queue that goes quiet has passed to the application, which we are holding up.
	takeoverTimeout = 5 * time.Second
	// A queue that has had nothing ready for this many polls is only passing us live traffic.
	tricklePolls = 20
)

// await returns true when the count of answers reaches n, and false when the
// read is over before that. Silence proves nothing, so it asks the queue.
func (h *hold) await(ctx context.Context, n int64) (reached bool, err error) {
	h.mu.Lock()
	h.wakeAt = n
	h.mu.Unlock()

	abandon := h.options.Abandon
	if h.queue.Limited {
		// A message still on its way may be on its last delivery, so the window is read to its end.
		abandon = nil
	}
	watch := watch{moved: time.Now()}
	interval := firstPoll
	poll := time.NewTimer(interval)
	defer poll.Stop()
	for {
		switch now := h.progress(); {
		case now.stopped != nil && h.queue.Type != config.Quorum:
			return false, nil
		case now.answers() >= n:
			return true, nil
		}
		select {
		case <-h.wake:
		case <-abandon:
			return false, ErrAbandoned
		case <-h.channel().ended:
			return false, h.channel().cause
		case <-poll.C:
			if dry, err := h.poll(ctx, &watch); err != nil || dry && h.progress().answers() < n {
				return false, err
			}
			interval = min(2*interval, lastPoll)
			poll.Reset(interval)
		}
	}
}

// watch is what successive polls have seen.
type watch struct {
	answers    int64
	moved      time.Time
	emptyPolls int
}

// poll reports whether the queue has run dry. It asks on the reading channel,
// so that the answer comes behind the messages already sent to it.
func (h *hold) poll(ctx context.Context, w *watch) (dry bool, err error) {
	state, err := h.channel().inspect(ctx, h.queue.Name)
	if err != nil {
		return false, err
	}
	answers := h.progress().answers()
	quiet := answers == w.answers
	if !quiet {
		w.answers, w.moved = answers, time.Now()
	}
	// With a consumer of ours open, a count of none is the broker's stand-in for no answer.
	if state.Ready == 0 && state.Consumers > 0 && !h.method.Get {
		w.emptyPolls++
		h.sawEmpty = true
	} else {
		w.emptyPolls = 0
	}
	if w.emptyPolls >= tricklePolls || quiet && w.emptyPolls >= h.pollsToBelieveEmpty(h.depth-answers) {
		return true, nil
	}
	takenOver := h.conn.Version.MayBeTakenOver(h.queue) && len(h.consumers) > 1 && state.Ready > 0
	if silence := time.Since(w.moved); silence > stallTimeout || takenOver && silence > takeoverTimeout {
		return false, ErrStalled
	}
	return false, nil
}

// pollsToBelieveEmpty allows for a quorum queue's leader counting messages as
// ours before the local replica has sent them. Only a few missing messages are
// readily put down to the application.
func (h *hold) pollsToBelieveEmpty(missing int64) int {
	const few = 100
	switch {
	case h.queue.Type != config.Quorum:
		return 2
	case h.others > 0 && missing <= few:
		return 4
	default:
		return 12
	}
}
