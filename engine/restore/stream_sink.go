package restore

import (
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/internal/ownname"
)

const (
	// streamWindow is below the 50,000 unconfirmed at which the broker stops reading.
	streamWindow = 40_000
	// leaderPatience is how long a stream that was just declared may take to elect one.
	leaderPatience = 30 * time.Second
)

// streamSink publishes entries as they are. Each has its place in the selection
// as its number, and the broker drops numbers that it has, so no resume repeats one.
type streamSink struct {
	transfer  *transfer
	publisher *stream.Publisher
	// resumed is the number before this run's first.
	resumed, sent int64
}

func (r *restore) publisherName(t *transfer) string {
	return ownname.Publisher(r.journal.job.Attempt, t.Key())
}

func (w *worker) openStreamSink(ctx context.Context, t *transfer) (*streamSink, error) {
	client := w.target.StreamClient(t.Target.Vhost)
	publisher, err := w.awaitPublisher(ctx, client, t)
	if err != nil {
		return nil, err
	}
	s := &streamSink{transfer: t, publisher: publisher, resumed: t.report.Resumed}
	if err := s.locate(ctx, client); err != nil {
		publisher.Close()
		return nil, err
	}
	if s.resumed == 0 {
		t.sources = newSourceOffsets(t.Recorded.Stream)
	}
	return s, nil
}

func (w *worker) awaitPublisher(ctx context.Context, client *stream.Client, t *transfer) (*stream.Publisher, error) {
	for deadline, wasBlocked := time.Now().Add(leaderPatience), false; ; {
		publisher, err := client.NewPublisher(ctx, t.Target.Name, w.publisherName(t), t.LargestMessage())
		blocked := errors.Is(err, stream.ErrBlocked)
		if blocked != wasBlocked {
			w.logAlarm("low on disk", blocked)
			wasBlocked = blocked
		}
		if !blocked && (!stream.IsTransient(err) || time.Now().After(deadline)) {
			return publisher, err
		}
		if err := wait.For(ctx, alarmPoll); err != nil {
			return nil, err
		}
	}
}

// locate notes where a first run's entries will go, and checks that a later
// run's stream is still the one that has them.
func (s *streamSink) locate(ctx context.Context, client *stream.Client) error {
	t, stored := s.transfer, s.publisher.Stored
	if stored < s.resumed {
		return errors.New(t.Replaced(stored).String())
	}
	if stored > 0 || t.Progress.Existing == 0 {
		return nil
	}
	status, err := client.Status(ctx, t.Target.Name, nil)
	t.Progress.StreamStart = status.LastChunk
	return err
}

func (s *streamSink) Publish(ctx context.Context, record *message.Message) error {
	if err := s.publisher.Publish(ctx, s.resumed+s.sent+1, record.Body); err != nil {
		return err
	}
	s.sent++
	s.transfer.report.Delivery.StreamProtocol++
	if s.resumed == 0 {
		s.transfer.sources.add(record.Offset)
	}
	return nil
}

func (s *streamSink) Flush(ctx context.Context) error { return s.publisher.Flush(ctx) }

func (s *streamSink) Confirmed() int64 { return max(0, s.publisher.Confirmed()-s.resumed) }

func (s *streamSink) Wait(ctx context.Context, n int64) error {
	if n <= 0 {
		return nil
	}
	return s.publisher.Wait(ctx, s.resumed+n)
}

// Blocked is never true, as the stream protocol does not announce an alarm.
func (*streamSink) Blocked() bool { return false }

func (*streamSink) Window() int64 { return streamWindow }

func (s *streamSink) Close(context.Context) error {
	s.publisher.Close()
	return nil
}
