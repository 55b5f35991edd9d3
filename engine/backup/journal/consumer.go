package journal

import (
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
)

// consumer takes a window of messages from a companion, over one protocol. Its requests must not overlap.
type consumer interface {
	// Inspect returns the companion's state, behind the messages that were already sent.
	Inspect(ctx context.Context) (broker.QueueState, error)
	// Ack removes the messages up to a delivery tag, which makes room in the window.
	Ack(ctx context.Context, upTo uint64) error
	// Cancel stops the deliveries, and Close returns what is not acknowledged.
	Cancel(ctx context.Context) error
	Close(ctx context.Context) error
	Err() error
}

// sharedConsumer lets the reader and the committer take turns.
type sharedConsumer struct {
	mu       sync.Mutex
	consumer consumer
}

func (s *sharedConsumer) use(request func(consumer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.consumer.Err(); err != nil {
		return err
	}
	return request(s.consumer)
}

func (s *sharedConsumer) inspect(ctx context.Context) (state broker.QueueState, err error) {
	err = s.use(func(c consumer) (err error) {
		state, err = c.Inspect(ctx)
		return err
	})
	return state, err
}

// close has no error, because the broker takes the messages back however a consumer ends.
func (s *sharedConsumer) close(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.consumer.Close(ctx)
}

var _ consumer = (*amqp091.Consumer)(nil)

// link is the [consumer] of AMQP 1.0.
type link struct {
	receiver *amqp10.Receiver
	// inspect asks over AMQP 0-9-1, because 1.0 has no such request.
	inspect      func(context.Context) (broker.QueueState, error)
	acknowledged uint64
	cancelled    bool
}

func (l *link) Inspect(ctx context.Context) (broker.QueueState, error) {
	state, err := l.inspect(ctx)
	if err != nil {
		return state, err
	}
	return state, l.receiver.Sync(ctx)
}

func (l *link) Ack(ctx context.Context, upTo uint64) error {
	const multiple = true
	if err := l.receiver.Ack(ctx, upTo, multiple); err != nil || l.cancelled {
		return err
	}
	freed := upTo - l.acknowledged
	l.acknowledged = upTo
	return l.receiver.Grant(ctx, int64(freed))
}

func (l *link) Cancel(ctx context.Context) error {
	l.cancelled = true
	return l.receiver.Stop(ctx)
}

func (l *link) Close(context.Context) error {
	l.receiver.Close()
	return nil
}

func (l *link) Err() error { return l.receiver.Err() }
