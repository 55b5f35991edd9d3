package hold

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

const (
	// Windows start at one message and grow, because metrics lag and only reading shows the size.
	windowGrowth = 8
	// Windows stop growing at about this duration, because a read is abandoned only between two windows.
	windowTime   = time.Second
	cautiousSize = 64 << 10
)

var errNoLeader = fmt.Errorf("the queue is %w: it did not answer in %v. Check that a majority of its nodes are running", broker.ErrUnavailable, stallTimeout)

// quorumReader takes a quorum queue's messages a window at a time. The queue loads all
// that it is asked for, and an AMQP 0-9-1 consumer that never acknowledges stops at its prefetch.
type quorumReader struct {
	held    holder
	in      *receiver
	watch   *watcher
	options Options
}

func (r quorumReader) read(ctx context.Context) error {
	if r.in.progress().target == 0 {
		if empty, err := r.checkEmpty(ctx); empty || err != nil {
			return err
		}
	}
	return r.watch.readToEnd(ctx, r.readWindows)
}

// checkEmpty is needed because the broker also reports a queue with no leader as
// empty. An answer that counts our consumer comes from the queue itself.
func (r quorumReader) checkEmpty(ctx context.Context) (empty bool, err error) {
	r.in.setTarget(1)
	if err := r.held.add(ctx, 1); err != nil {
		return false, err
	}
	var state broker.QueueState
	// The second answer comes behind any message that the queue had sent before the first.
	for range 2 {
		if state, err = r.watch.awaitAnswer(ctx, slowestPoll, errNoLeader); err != nil {
			return false, err
		}
	}
	if state.Ready == 0 && r.in.progress().taken == 0 {
		return true, nil
	}
	if _, err := r.watch.await(ctx, 1); err != nil {
		return false, err
	}
	found := broker.QueueState{Ready: 1 + state.Ready, Consumers: state.Consumers - 1}
	r.in.setStart(found)
	r.in.setTarget(found.Ready)
	if r.options.Admit == nil {
		return false, nil
	}
	return false, r.options.Admit(found)
}

func (r quorumReader) readWindows(ctx context.Context, target int64) (reached bool, err error) {
	var before progress
	var took time.Duration
	for now := r.in.progress(); now.taken < target; before, now = now, r.in.progress() {
		select {
		case <-r.options.Abandon:
			return false, ErrAbandoned
		default:
		}
		size := min(target-now.taken, r.nextWindow(target, now.taken-before.taken, now.bytes-before.bytes, took))
		r.in.addAsked(size)
		if err := r.held.add(ctx, int(size)); err != nil {
			return false, err
		}
		opened := time.Now()
		if reached, err := r.watch.await(ctx, now.taken+size); !reached {
			return false, err
		}
		took = time.Since(opened)
	}
	return true, nil
}

// nextWindow sizes a window from the messages, bytes and duration of the last window.
func (r quorumReader) nextWindow(depth, messages, bytes int64, took time.Duration) int64 {
	o, version, queue := r.options, r.in.version, r.in.queue
	size, ceiling := o.MeanSize, int64(math.MaxUint16)
	if messages > 0 {
		size = max(size, bytes/messages)
	}
	if version.MayBeTakenOver(queue) {
		size = cmp.Or(size, cautiousSize)
	} else {
		growth := min(windowGrowth, max(1, int64(windowTime/max(1, took))))
		ceiling = min(ceiling, messages*growth)
	}
	allowedFor := o.MeanSize
	if size > allowedFor && o.Reserve != nil && o.Reserve(version.HoldCost(queue, depth, size)) {
		allowedFor = size
	}
	fits := cmp.Or(o.WindowBytes, version.WindowBytes(queue, depth, allowedFor)) / (size + broker.DeliveryOverhead)
	return max(1, min(fits, ceiling))
}
