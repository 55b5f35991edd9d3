package publish

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/message"
)

// sink takes one queue's messages to the target, in order, over one protocol. It
// is opened at the message after the last one confirmed, and counts from there.
// It records in the queue's [Result] what it sent and changed.
//
// Confirmed and Blocked may be called from any goroutine. A call whose context
// ends returns at once, even if the broker has stopped reading.
type sink interface {
	// Publish may buffer the message, but not keep its slices.
	Publish(ctx context.Context, m *message.Message) error
	Flush(ctx context.Context) error
	// Confirmed is how many messages, from the first on, the target has stored.
	Confirmed() int64
	// Wait returns when n messages are confirmed, or never will be.
	Wait(ctx context.Context, n int64) error
	// Blocked reports whether the broker has said that an alarm blocks publishers.
	Blocked() bool
	// Limits returns the most messages that may be sent beyond the checkpoint,
	// and how many times produce_batch_size suits the protocol.
	Limits() (window, batchFactor int64)
	// Close removes what the sink made, also when ctx has ended. An error keeps
	// the queue from counting as done.
	Close(ctx context.Context) error
}
