package restore

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/message"
)

// sink takes one queue's records to the target, in order. Its counts start at
// zero when it is opened, which is at the record after the last one confirmed.
//
// Confirmed and Blocked may be called from any goroutine. A call whose context
// ends returns at once, even if the broker has stopped reading.
type sink interface {
	// Publish may buffer the record, but not keep its slices.
	Publish(ctx context.Context, record *message.Message) error
	Flush(ctx context.Context) error
	// Confirmed is how many records, from the first on, the target has stored.
	Confirmed() int64
	// Wait returns when n records are confirmed, or never will be.
	Wait(ctx context.Context, n int64) error
	// Blocked reports whether the broker has paused publishers for an alarm.
	Blocked() bool
	// Window is the most records that may be sent beyond the checkpoint.
	Window() int64
	// Close removes what the sink made, also when ctx has ended. An error keeps
	// the queue from counting as done.
	Close(ctx context.Context) error
}

// openSink chooses how a transfer is delivered. The sink counts what it sends
// in t.report.Delivery.
func (w *worker) openSink(ctx context.Context, t *transfer) (sink, error) {
	if t.Progress.ViaStreamProtocol {
		return w.openStreamSink(ctx, t)
	}
	return w.openQueueSink(ctx, t)
}
