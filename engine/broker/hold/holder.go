package hold

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// returnTimeout bounds the wait for a quorum queue to take its messages back.
const returnTimeout = 10 * time.Second

// holder holds one queue's messages over one protocol. How far to read, and what
// to do with a message, is decided outside it.
type holder interface {
	// add asks for a window of messages. A size of 0 is no limit.
	add(ctx context.Context, size int) error
	// windows is how often add was called.
	windows() int
	// reading returns the channel of the latest window.
	reading() channel
	// release returns every held message, and leaves no consumer behind whatever fails.
	release(ctx context.Context, rescuer *rescuer) (Rescue, error)
	// logEntries is how many entries the read has added to a quorum queue's Raft log.
	logEntries() int64
}

// channel is where messages arrive.
type channel interface {
	// Inspect answers behind the messages already sent.
	Inspect(ctx context.Context, queue string) (broker.QueueState, error)
	// Sync returns when the messages already sent have arrived.
	Sync(ctx context.Context) error
	Ack(ctx context.Context, tag uint64, multiple bool) error
	Done() <-chan struct{}
	Err() error
}

// receipt identifies a delivery, to acknowledge it later.
type receipt struct {
	channel channel
	tag     uint64
}

// returnWatcher sees a quorum queue take its messages back.
type returnWatcher struct {
	conn  *amqp091.Conn
	queue broker.Queue
}

// awaitState returns the first state that is wanted, or the last state at the timeout.
func (w returnWatcher) awaitState(ctx context.Context, wanted func(broker.QueueState) bool) (state broker.QueueState, err error) {
	// An idle queue is done within milliseconds, and a busy queue must not be given more work.
	const shortest, longest = time.Millisecond, 50 * time.Millisecond
	_, err = wait.Backoff(ctx, returnTimeout, shortest, longest, func() (_ bool, err error) {
		state, err = w.conn.Depth(ctx, w.queue.Name)
		return wanted(state), err
	})
	return state, err
}

// awaitDropped waits for the queue to drop all but remaining of our consumers, which is the
// step that returns their messages. before is the queue as it was while they were attached.
func (w returnWatcher) awaitDropped(ctx context.Context, read progress, before broker.QueueState, ours, remaining int) error {
	// The application may have added consumers since the read began.
	others := max(read.start.Consumers, before.Consumers-ours)
	after, err := w.awaitState(ctx, func(now broker.QueueState) bool {
		allBack := remaining == 0 && now.Ready >= read.taken && now.Consumers < others+ours
		// A waiting single active consumer is not counted until it replaces ours.
		handedOver := remaining == 0 && w.queue.SingleActiveConsumer && now.Ready > before.Ready
		return allBack || handedOver || now.Consumers <= others+remaining
	})
	// When the leader changes, messages can be assigned to us and never sent. The
	// queue then looked empty too early, yet now has all its messages.
	if err == nil && read.taken < read.start.Ready && after.Ready >= read.start.Ready && read.start.Consumers == 0 && after.Consumers == 0 {
		return ErrStalled
	}
	return err
}
