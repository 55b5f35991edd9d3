// Package hold reads a classic or quorum queue and removes nothing: it holds the
// messages unacknowledged, and then returns them in their order.
package hold

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// Why a read did not reach the end of its queue, for errors.Is.
var (
	ErrOvertaken = errors.New("new messages kept arriving ahead of older ones. Try again when the queue is less busy")
	ErrStalled   = errors.New("the queue stopped delivering although it has messages ready. Check that the queue is running, and try again")
	ErrAbandoned = errors.New("the read was stopped before the end of the queue")
)

// Options tune [Read]. The zero value is safe.
type Options struct {
	Method safety.Method
	// Admit, if set, is called after the first message of a quorum queue that was
	// wrongly reported empty. An error ends the read.
	Admit func(broker.QueueState) error
	// GetsInFlight is how many basic.get requests are pipelined.
	GetsInFlight int
	// MeanSize is the expected size of a body, if it is known.
	MeanSize int64
	// Reserve, if set, is asked whether the read may take that much of the broker's memory, when a quorum
	// queue's bodies are larger than expected. If it may not, they come in more windows.
	Reserve func(cost int64) bool
	// WindowBytes, if set, is how much a quorum queue is asked for at once.
	WindowBytes int64
	// OnBlocked is called when an alarm starts or stops blocking a [Rescue]. The
	// messages stay held until the rescue is over.
	OnBlocked func(reason string, blocked bool)
	// Displaced is the [Result.Asked] of a read that the broker aborted, if no other consumer has used the quorum
	// queue since. Those messages went back behind any that had been returned earlier. A read over AMQP 1.0 undoes that.
	Displaced int64
	// Abandon, when closed, ends the read at once, even if that rotates a quorum queue.
	Abandon <-chan struct{}
}

// Delivery is a held message.
type Delivery struct {
	*message.Message

	// Redelivered means that a client may have had the message before.
	Redelivered bool
	// Returns is how often a quorum queue has had the message back, whether or not it has a delivery limit.
	Returns int64
	// Converted means that the message shows that the broker has converted it from AMQP 1.0.
	Converted bool
}

// Result is what a read did to the queue.
type Result struct {
	// Held is how long messages were hidden from the application.
	Held time.Duration
	// Rotated means that a quorum queue got its first messages back behind others.
	Rotated bool
	// Asked is how many messages a quorum queue was asked for.
	Asked int64
	// Unrotated means that the messages came in the order that [Options.Displaced] caused, and went back in their own.
	Unrotated bool
	// LogEntries is how many entries a finished read adds to a quorum queue's Raft log, if it rescues nothing.
	LogEntries int64
	Rescue
}

// Read passes visit, in order, every message that is ready throughout the read,
// and then returns the messages to the queue. If new messages can get ahead of
// those that state counted, it passes the new messages too.
//
// Over AMQP 1.0 the messages come on a connection of their own, and conn gives the queue's counts.
// visit runs on the connection's reading goroutine, so it must make no request on conn.
// When ctx is cancelled or visit fails, a quorum queue is still read to the end,
// without visit: returns go behind earlier returns, so a partial read would rotate the queue.
func Read(ctx context.Context, conn *amqp091.Conn, q broker.Queue, state broker.QueueState, options Options, visit func(Delivery) error) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	// Cancelling a request would drop the connection with the read half done.
	uncancelled := context.WithoutCancel(ctx)
	isQuorum := q.Type == config.Quorum
	rescuer := newRescuer(uncancelled, conn.Client, conn.Vhost, q.Name, options)
	in := &receiver{
		queue: q, version: conn.Version, method: options.Method, visit: visit, rescuer: rescuer, wake: wait.NewSignal(),
		state: progress{isQuorum: isQuorum, start: state, target: state.Ready},
	}
	defer context.AfterFunc(ctx, func() { in.stop(context.Cause(ctx)) })()
	var held holder = &consumers{conn: conn, queue: q, method: options.Method, in: in}
	if options.Method.AMQP10 {
		held = &link{conn: conn, queue: q, in: in}
	}
	watch := &watcher{held: held, in: in, rescuer: rescuer, abandon: options.Abandon, roundTrip: conn.Client.RoundTrip()}

	start := time.Now()
	var readErr error
	if isQuorum {
		readErr = quorumReader{held: held, in: in, watch: watch, options: options}.read(uncancelled)
	} else if state.Ready > 0 {
		readErr = classicReader{held: held, method: options.Method, in: in, watch: watch, getsInFlight: options.GetsInFlight}.read(uncancelled)
	}
	in.stop(nil)
	var unrotated bool
	if l, isLink := held.(*link); isLink && readErr == nil && !rescuer.used() {
		unrotated, readErr = l.unrotate(uncancelled, options.Displaced)
	}
	rescue, releaseErr := held.release(uncancelled, rescuer)
	end := in.progress()
	result := Result{Held: time.Since(start), Rescue: rescue, Rotated: isQuorum && readErr != nil && end.lastRedelivered}
	result.LogEntries, result.Asked, result.Unrotated = held.logEntries(), end.asked, unrotated
	return result, cmp.Or(end.stopped, readErr, releaseErr)
}
