package amqp091

import (
	"cmp"
	"context"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

const (
	// Windows start at one message and grow: metrics lag, so only reading shows the size.
	windowGrowth = 8
	// Windows stop growing at about this duration, since a read is abandoned only between two.
	windowTime   = time.Second
	cautiousSize = 64 << 10
)

// readQuorum takes exactly the depth, a window at a time. A consumer that never
// acknowledges stops at its prefetch, so each window has a consumer of its own.
func (h *hold) readQuorum(ctx context.Context) error {
	if h.depth == 0 {
		if err := h.probe(ctx); err != nil || h.depth == 0 {
			return err
		}
	}
	return h.readToEnd(ctx, h.readWindows)
}

// probe finds the depth of a queue that was reported empty, as one with no
// leader also is. An answer that counts our consumer is a real one.
func (h *hold) probe(ctx context.Context) error {
	const believableAnswers = 2 // The second comes behind any message that the first had sent us.
	h.setDepth(1)
	if err := h.openWindow(ctx, 1); err != nil {
		return err
	}
	var state broker.QueueState
	deadline := time.Now().Add(stallTimeout)
	for answers := 0; answers < believableAnswers; {
		var err error
		if state, err = h.channel().inspect(ctx, h.queue.Name); err != nil {
			return err
		}
		switch {
		case state.Consumers > 0:
			answers++
		case time.Now().After(deadline):
			return broker.ErrUnavailable
		default:
			time.Sleep(lastPoll)
		}
	}
	if state.Ready == 0 && h.progress().taken == 0 {
		h.setDepth(0)
		return nil
	}
	if _, err := h.await(ctx, 1); err != nil {
		return err
	}
	found := broker.QueueState{Ready: 1 + state.Ready, Consumers: state.Consumers - 1}
	h.mu.Lock()
	h.counted, h.depth, h.others = found.Ready, found.Ready, found.Consumers
	h.mu.Unlock()
	if h.options.Admit == nil {
		return nil
	}
	return h.options.Admit(found)
}

func (h *hold) readWindows(ctx context.Context) (reached bool, err error) {
	var (
		before tally
		took   time.Duration
	)
	for now := h.progress(); now.taken < h.depth; before, now = now, h.progress() {
		if h.isAbandoned() {
			return false, ErrAbandoned
		}
		size := min(h.depth-now.taken, h.nextWindow(now.taken-before.taken, now.bytes-before.bytes, took))
		if err := h.openWindow(ctx, int(size)); err != nil {
			return false, err
		}
		opened := time.Now()
		if reached, err := h.await(ctx, now.taken+size); !reached {
			return false, err
		}
		took = time.Since(opened)
	}
	return true, nil
}

func (h *hold) isAbandoned() bool {
	select {
	case <-h.options.Abandon:
		return true
	default:
		return false
	}
}

// nextWindow sizes a window from the messages, bytes and time of the one before.
func (h *hold) nextWindow(messages, bytes int64, took time.Duration) int64 {
	o, v := h.options, h.conn.Version
	size, ceiling := o.MeanSize, int64(math.MaxUint16)
	if messages > 0 {
		size = max(size, bytes/messages)
	}
	if v.MayBeTakenOver(h.queue) {
		size = cmp.Or(size, cautiousSize)
	} else {
		growth := min(windowGrowth, max(1, int64(windowTime/max(1, took))))
		ceiling = min(ceiling, messages*growth)
	}
	fits := cmp.Or(o.WindowBytes, v.WindowBytes(h.queue, h.depth, o.MeanSize)) / (size + broker.DeliveryOverhead)
	return max(1, min(fits, ceiling))
}

func (h *hold) openWindow(ctx context.Context, size int) error {
	if len(h.consumers)%h.method.ConsumersPerChannel() == 0 {
		if _, err := h.openChannel(ctx); err != nil {
			return err
		}
	}
	if !h.queue.SingleActiveConsumer || len(h.consumers) == 0 {
		return h.subscribe(ctx, size, lowestPriority)
	}
	// Only the active consumer is served. Its successor must be first in line
	// when it goes, or an application that has come meanwhile would take over.
	// Before 4.0 the line ignores priority, and the read then ends as stalled.
	active := h.consumers[len(h.consumers)-1]
	if err := h.subscribe(ctx, size, highestPriority); err != nil {
		return err
	}
	return active.cancel(ctx)
}

// cancel stops the consumer, which keeps what it holds.
func (c consumer) cancel(ctx context.Context) error {
	return c.channel.do(ctx, func() error { return c.channel.Cancel(c.tag, false) })
}
