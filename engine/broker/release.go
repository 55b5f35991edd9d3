package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// returnPatience bounds the wait for a quorum queue to take its messages back.
const returnPatience = 10 * time.Second

// release returns every held message. Whatever fails, the channels are closed,
// or else the connection is.
func (h *hold) release(ctx context.Context) (Rescue, error) {
	if h.rescuer.used() || h.method.Return != ByClosing {
		// Settling renews a consumer's credit, and it would be sent more. If this
		// fails the channel has ended, which closeChannels reports.
		_ = h.cancelConsumers(ctx)
	}
	rescue := h.rescuer.finish(h.channels)
	err := h.settle(ctx)
	if err == nil {
		err = h.closeChannels(ctx)
	}
	if err != nil && !errors.Is(err, ErrStalled) {
		h.conn.Close()
	}
	return rescue, err
}

func (h *hold) cancelConsumers(ctx context.Context) error {
	for _, c := range h.consumers {
		if err := c.cancel(ctx); err != nil {
			return err
		}
	}
	return nil
}

// settle returns the messages one of the ways that come before closing.
func (h *hold) settle(ctx context.Context) error {
	if h.method.Return == ByClosing || len(h.channels) == 0 {
		return nil
	}
	ch := h.channel()
	if err := ch.barrier(ctx); err != nil {
		return err
	}
	last := h.progress().lastTag
	if h.method.Return == ByNack {
		return h.nack(ctx, last)
	}
	return ch.do(ctx, func() error {
		for tag := range last {
			if err := ch.Reject(tag+1, true); err != nil {
				return err
			}
		}
		return nil
	})
}

// nack returns one consumer's messages at a time, and waits for the queue in
// between: the broker reorders the settlements that it has had to put aside.
func (h *hold) nack(ctx context.Context, last uint64) error {
	ch := h.channel()
	var done uint64
	for i := range max(1, len(h.consumers)) {
		upTo := last
		if i+1 < len(h.consumers) {
			upTo = h.consumers[i+1].after
		}
		if upTo == done {
			continue
		}
		if err := ch.do(ctx, func() error { return ch.Nack(upTo, true, true) }); err != nil {
			return err
		}
		if _, err := ch.inspect(ctx, h.queue.Name); err != nil {
			return err
		}
		done = upTo
	}
	return nil
}

func (h *hold) closeChannels(ctx context.Context) error {
	for i, ch := range h.channels {
		var err error
		if h.queue.Type == config.Quorum && h.progress().taken > 0 {
			err = h.closeAndAwaitReturn(ctx, i)
		} else {
			err = ch.close(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// closeAndAwaitReturn waits for a quorum queue to drop a closed channel's consumers,
// which is the step that returns their messages. Until then it looks empty to
// the next reader, and the next channel's messages could overtake.
func (h *hold) closeAndAwaitReturn(ctx context.Context, channelIndex int) error {
	ch := h.channels[channelIndex]
	// The application may have added consumers since the read began.
	before, err := ch.inspect(ctx, h.queue.Name)
	if err = cmp.Or(err, ch.close(ctx)); err != nil {
		return err
	}
	others := max(h.others, before.Consumers-len(h.consumers))
	remaining := max(0, len(h.consumers)-(channelIndex+1)*h.conn.Version.consumersPerChannel())
	deadline := time.Now().Add(returnPatience)
	for pause := time.Millisecond; ; pause = min(2*pause, lastPoll) {
		state, err := h.conn.Depth(ctx, h.queue.Name)
		if err != nil {
			return err
		}
		taken := h.progress().taken
		allBack := remaining == 0 && state.Ready >= taken && state.Consumers < others+len(h.consumers)
		// A waiting single active consumer is not counted until it takes our place.
		handedOver := remaining == 0 && h.queue.SingleActiveConsumer && state.Ready > before.Ready
		if allBack || handedOver || state.Consumers <= others+remaining || time.Now().After(deadline) {
			return h.checkNoneMissed(state, taken)
		}
		time.Sleep(pause)
	}
}

// checkNoneMissed catches messages that were set aside for us and never sent,
// as when the leader changes: the queue ran dry early, yet now has them all.
func (h *hold) checkNoneMissed(after QueueState, taken int64) error {
	if taken < h.depth && after.Ready >= h.depth && h.others == 0 && after.Consumers == 0 {
		return ErrStalled
	}
	return nil
}
