package amqp091

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// A count alone shows that a read is whole only in a queue that delivers oldest
// first. A message of higher priority, or one that a consumer has returned, takes
// the place of an older one. Such a queue is read until it has nothing ready.

const (
	// leastExtra is how far past its count even a shallow queue is followed.
	leastExtra = 10_000
	// Before 4.3 a quorum queue lets every third message be of normal priority,
	// so fewer do not show that none of high priority is waiting.
	priorityCycle = 3
)

// goal is how many messages a read takes at most.
func (h *hold) goal(t tally) int64 {
	if t.outranking || h.others > 0 || h.queue.Type == config.Quorum && (t.lastRedelivered || t.taken < priorityCycle) {
		return h.counted + max(h.counted, leastExtra)
	}
	return h.counted
}

// errAtGoal is the outcome of a read that stops with messages still ready. Where
// none outranks another, it has long passed the oldest.
func (t tally) errAtGoal() error {
	if t.outranking {
		return ErrOvertaken
	}
	return nil
}

// readToEnd calls takeDepth, and raises the depth, until no message that was
// ready throughout can be left. A quorum queue must also give up all that it has
// delivered before, or ours would go back behind those.
func (h *hold) readToEnd(ctx context.Context, takeDepth func(context.Context) (reached bool, err error)) error {
	// Asking for more than is ready lets a busy queue be seen empty, but a quiet one is then waited on.
	for factor := int64(1); ; factor = min(factor*windowGrowth, leastExtra) {
		reached, err := takeDepth(ctx)
		if !reached || h.sawEmpty && h.queue.Type == config.Quorum {
			return err
		}
		now := h.progress()
		room := h.goal(now) - (now.taken - now.copies)
		if room <= 0 && !now.outranking {
			return nil
		}
		ready, err := h.stillReady(ctx)
		switch {
		case err != nil:
			return err
		case ready <= 0:
			return h.awaitSent(ctx)
		case room <= 0:
			return now.errAtGoal()
		case h.queue.Type == config.Quorum:
			ready *= factor
		}
		h.setDepth(now.taken + min(ready, room))
	}
}

// awaitSent lets what a classic queue has sent arrive. Its consumer has no
// prefetch limit, so that may be more than the read keeps.
func (h *hold) awaitSent(ctx context.Context) error {
	if h.queue.Type == config.Quorum {
		return nil
	}
	err := h.channel().barrier(ctx)
	if now := h.progress(); err == nil && now.taken > h.goal(now) {
		return now.errAtGoal()
	}
	return err
}

// stillReady counts the ready messages, less the rescuer's own.
func (h *hold) stillReady(ctx context.Context) (int64, error) {
	copies := h.rescuer.awaitConfirms() - h.progress().copies
	if h.others > 0 {
		copies = 0 // The application may have taken them.
	}
	for deadline := time.Now().Add(stallTimeout); time.Now().Before(deadline); time.Sleep(firstPoll) {
		// With a consumer of ours open, a count of none is the broker's stand-in for no answer.
		if state, err := h.channel().inspect(ctx, h.queue.Name); err != nil || state.Consumers > 0 {
			return state.Ready - copies, err
		}
	}
	return 0, ErrStalled
}
