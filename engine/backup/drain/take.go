package drain

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// pollInterval is how long a window may get nothing before the queue is asked whether it is empty.
	pollInterval = 50 * time.Millisecond
	stallTimeout = time.Minute
)

var (
	errEmpty   = errors.New("the queue is empty")
	errStalled = errors.New("the queue has messages, and delivers none")
)

// takeAll takes windows of messages until it has the given number of new ones, the queue is empty or stop ends.
// The broker never sends more than was asked for, so no message has to be returned.
func (t *transfer) takeAll(ctx, stop context.Context, wanted int64) (short reason.Reason, err error) {
	var previous batch
	for err == nil && stop.Err() == nil {
		start := t.in.progress()
		size := min(t.sizer.next(), max(0, wanted-start.appended+t.tracker.Doubtful())+t.tracker.Expected())
		if size == 0 {
			break
		}
		if err = t.batches.awaitRoom(ctx, t.channel); err != nil || stop.Err() != nil {
			break
		}
		if err = t.channel.request(ctx, size); err == nil {
			err = t.await(ctx, start.answers()+1)
		}
		// The manifest can tell a batch from equal messages only by what follows it, so it waits for that.
		if t.in.progress().delivered > start.delivered {
			t.batches.add(previous)
			previous = batch{}
		}
		if err == nil {
			err = t.await(ctx, start.answers()+uint64(size))
		}
		if err != nil {
			err = cmp.Or(t.channel.stop(ctx), err)
		}
		previous = previous.then(t.in.endWindow())
		now := t.in.progress()
		t.sizer.observe(int64(now.delivered-start.delivered), now.bytes-start.bytes)
	}
	if err = cmp.Or(t.channel.stop(ctx), err); err == nil || errors.Is(err, errEmpty) || errors.Is(err, errStalled) {
		previous.last = !t.in.progress().redelivered || t.isEmpty(ctx)
	} else if !errors.Is(err, errOtherProtocol) {
		previous.cutOff = err
	}
	t.batches.add(previous)
	return t.judge(ctx, err)
}

func (t *transfer) isEmpty(ctx context.Context) bool {
	state, err := t.channel.inspect(ctx)
	return err == nil && state.Ready == 0
}

// judge says whether the drain has reached its end.
func (t *transfer) judge(ctx context.Context, err error) (short reason.Reason, _ error) {
	switch {
	case errors.Is(err, errEmpty):
		return short, nil
	case errors.Is(err, errStalled):
		return reason.Stalled.Because("the queue stopped delivering before the drain's end. This happens when another consumer takes over. " +
			"Drain the rest under a new backup_id"), nil
	case err == nil && t.in.progress().sawPriority && !t.isEmpty(ctx):
		return reason.Overtaken.Because("messages with a priority arrived during the drain, so some that the queue had at the start may still be in it. " +
			"Drain the rest under a new backup_id"), nil
	default:
		return short, err
	}
}

// await returns when the channel has had so many answers.
func (t *transfer) await(ctx context.Context, answers uint64) error {
	t.in.wakeAt(answers)
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	last, since, seemedEmpty := t.in.progress(), time.Now(), false
	for polled := false; ; {
		now := t.in.progress()
		switch {
		case now.otherProtocol:
			return errOtherProtocol
		case now.answers() >= answers && now.emptyGets > 0:
			return errEmpty
		case now.answers() >= answers:
			return nil
		case now.answers() > last.answers():
			last, since, seemedEmpty = now, time.Now(), false
		case polled:
			state, err := t.channel.inspect(ctx)
			// A quorum queue that is too busy to answer is reported with no consumers, although it has ours.
			empty := state.Ready == 0 && state != broker.QueueState{} && t.in.progress().answers() == now.answers()
			switch {
			case err != nil:
				return err
			case empty && seemedEmpty: // A quorum queue counts a message as delivered before it has read it from its log.
				return errEmpty
			case time.Since(since) > stallTimeout:
				return errStalled
			}
			seemedEmpty = empty
		}
		select {
		case <-t.in.wake:
			polled = false
		case <-poll.C:
			polled = true
		case <-t.channel.Done():
			return t.channel.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
