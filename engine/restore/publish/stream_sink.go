package publish

import (
	"context"
	"errors"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
)

const (
	// streamWindow is below the 50,000 unconfirmed entries at which the broker stops reading.
	streamWindow = 40_000
	// streamBatchFactor is large because each batch is a frame that the broker handles as a whole.
	streamBatchFactor = 20
	// leaderTimeout is how long a stream that was just declared may take to elect a leader.
	leaderTimeout = 30 * time.Second
)

func openStreamSink(ctx context.Context, job Job, q *Result) (sink, error) {
	client := job.StreamClient(q.Target.Vhost)
	publisher, err := awaitPublisher(ctx, job, client, q.Queue)
	if err != nil {
		return nil, err
	}
	err = q.CheckSequence(publisher.Stored, q.Start.Confirmed, job.Settings.RestartWith)
	if err == nil && publisher.Stored == 0 && q.Start.Existing > 0 {
		// Verification then need not read the entries that the stream had before.
		var status stream.Status
		status, err = client.Status(ctx, q.Target.Name, nil)
		q.Progress.StreamStart = status.LastChunk
	}
	if err != nil {
		publisher.Close()
		return nil, err
	}
	if q.Start.Confirmed == 0 {
		q.SourceOffsets = offsets.NewSource(q.Recorded.Stream)
	}
	return &streamSink{publisher: publisher, queue: q}, nil
}

// awaitPublisher waits a short time for a leader, and for as long as an alarm lasts.
func awaitPublisher(ctx context.Context, job Job, client *stream.Client, q *plan.Queue) (publisher *stream.Publisher, err error) {
	blocked := false
	err = wait.Retry(ctx, leaderTimeout, alarmInterval, stream.IsTransient, func() error {
		return wait.Retry(ctx, math.MaxInt64, alarmInterval, func(error) bool { return blocked }, func() (err error) {
			publisher, err = client.NewPublisher(ctx, q.Target.Name, q.PublisherName(job.Checkpoint.Attempt()), q.LargestMessage)
			if errors.Is(err, stream.ErrBlocked) != blocked {
				blocked = !blocked
				logAlarm(job.Observer.Log(), "low on disk", blocked)
			}
			return err
		})
	})
	return publisher, err
}

// streamSink publishes entries unchanged. An entry's publishing id is its position in
// the selection. The broker drops ids that it already has, so a resumed run repeats no entry.
type streamSink struct {
	publisher *stream.Publisher
	queue     *Result
}

func (s *streamSink) Publish(ctx context.Context, m *message.Message) error {
	sent := &s.queue.Report.Delivery.StreamProtocol
	if err := s.publisher.Publish(ctx, s.queue.Start.Confirmed+*sent+1, m.Body); err != nil {
		return err
	}
	if *sent++; s.queue.SourceOffsets != nil {
		s.queue.SourceOffsets.Add(m.Offset)
	}
	return nil
}

func (s *streamSink) Flush(ctx context.Context) error { return s.publisher.Flush(ctx) }

func (s *streamSink) Confirmed() int64 {
	return max(0, s.publisher.Confirmed()-s.queue.Start.Confirmed)
}

func (s *streamSink) Wait(ctx context.Context, n int64) error {
	if n <= 0 {
		return nil
	}
	return s.publisher.Wait(ctx, s.queue.Start.Confirmed+n)
}

// Blocked is never true, as the stream protocol does not announce an alarm.
func (*streamSink) Blocked() bool { return false }

func (*streamSink) Limits() (window, batchFactor int64) { return streamWindow, streamBatchFactor }

func (s *streamSink) Close(context.Context) error {
	s.publisher.Close()
	return nil
}
