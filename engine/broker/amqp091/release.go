package amqp091

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// returnPatience bounds the wait for a quorum queue to take its messages back.
const returnPatience = 10 * time.Second

// release returns every held message. Whatever fails, the channels are closed,
// or else the connection is.
func (h *hold) release(ctx context.Context) (Rescue, error) {
	if h.rescuer.used() || h.method.Return != broker.ByClosing {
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
	if h.method.Return == broker.ByClosing || len(h.channels) == 0 {
		return nil
	}
	ch := h.channel()
	if err := ch.barrier(ctx); err != nil {
		return err
	}
	last := h.progress().lastTag
	if h.method.Return == broker.ByNack {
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

// nack returns one consumer's messages at a time. A channel puts settlements
// aside when many are pending, and then sends them in no order, or never.
func (h *hold) nack(ctx context.Context, last uint64) error {
	// The broker closes the channel over a tag that has been acknowledged.
	acknowledged := h.rescuer.acknowledgedTags()
	for i, c := range h.consumers {
		upTo, isLast := last, i == len(h.consumers)-1
		if !isLast {
			upTo = h.consumers[i+1].after
		}
		for upTo > c.after && acknowledged[upTo] {
			upTo--
		}
		var err error
		switch {
		case upTo == c.after:
		case isLast:
			err = h.channel().nack(ctx, upTo)
		default:
			err = h.nackAndAwait(ctx, upTo)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nackAndAwait returns once a quorum queue has applied the nack. It answers
// questions without waiting for its log, so only their content tells: it counts
// a cancelled consumer until that one's messages are back.
func (h *hold) nackAndAwait(ctx context.Context, upTo uint64) error {
	before, err := h.conn.Depth(ctx, h.queue.Name)
	if err == nil {
		err = h.channel().nack(ctx, upTo)
	}
	if err == nil {
		_, err = h.awaitState(ctx, func(now broker.QueueState) bool { return now.Consumers != before.Consumers })
	}
	return err
}

// awaitState returns the first state that will do, or the last when patience runs out.
func (h *hold) awaitState(ctx context.Context, willDo func(broker.QueueState) bool) (broker.QueueState, error) {
	deadline := time.Now().Add(returnPatience)
	for pause := time.Millisecond; ; pause = min(2*pause, firstPoll) {
		state, err := h.conn.Depth(ctx, h.queue.Name)
		if err != nil || willDo(state) || time.Now().After(deadline) {
			return state, err
		}
		time.Sleep(pause)
	}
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
	remaining := max(0, len(h.consumers)-(channelIndex+1)*h.method.ConsumersPerChannel())
	taken := h.progress().taken
	after, err := h.awaitState(ctx, func(now broker.QueueState) bool {
		allBack := remaining == 0 && now.Ready >= taken && now.Consumers < others+len(h.consumers)
		// A waiting single active consumer is not counted until it takes our place.
		handedOver := remaining == 0 && h.queue.SingleActiveConsumer && now.Ready > before.Ready
		return allBack || handedOver || now.Consumers <= others+remaining
	})
	if err != nil {
		return err
	}
	return h.checkNoneMissed(after, taken)
}

// checkNoneMissed catches messages that were set aside for us and never sent,
// as when the leader changes: the queue ran dry early, yet now has them all.
func (h *hold) checkNoneMissed(after broker.QueueState, taken int64) error {
	if taken < h.counted && after.Ready >= h.counted && h.others == 0 && after.Consumers == 0 {
		return ErrStalled
	}
	return nil
}
