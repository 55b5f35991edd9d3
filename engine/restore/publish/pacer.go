package publish

import (
	"context"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/internal/lanes"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// messageBytes bounds the memory of the messages that are being sent. A queue with a larger message is sent alone.
const messageBytes = 256 << 20

// pacer decides how many queues are in progress.
type pacer struct {
	// width is the number of workers, and openQueues how many small queues each may have in progress.
	width, openQueues int
	// fetching has twice the room of sending, so that a queue's first segment is there when its turn comes.
	fetching, sending *lanes.Lanes
	messages          *semaphore.Weighted
}

func newPacer(job Job) *pacer {
	count, most := job.Work.Widths(job.Settings.QueuesAtOnce())
	p := &pacer{width: lanes.Width(job.Client.RoundTrip(), count, most), openQueues: maxOpenQueues, messages: semaphore.NewWeighted(messageBytes)}
	if p.width > count {
		p.openQueues = min(maxOpenQueues, plan.MaxWidth/p.width)
	}
	p.fetching, p.sending = lanes.New(2*count, 2*p.width), lanes.New(count, p.width)
	return p
}

// enter waits until the queue may be sent.
func (p *pacer) enter(ctx context.Context, q *plan.Queue) (leave func(), _ error) {
	leaveLane, err := p.sending.Enter(ctx, q.Bytes)
	if err != nil {
		return nil, err
	}
	size := q.LargestMessage
	if q.Start.ViaStreamProtocol || q.OverAMQP10() {
		size *= 2 // The message is copied on its way.
	}
	size = min(size, messageBytes)
	if p.messages.Acquire(ctx, size) != nil {
		leaveLane()
		return nil, context.Cause(ctx)
	}
	return func() { p.messages.Release(size); leaveLane() }, nil
}
