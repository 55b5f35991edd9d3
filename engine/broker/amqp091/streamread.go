package amqp091

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// Ends of a stream read, other than an offset.
const (
	// UntilStopped follows the stream.
	UntilStopped = math.MaxInt64
	// UntilDrained stops when the broker has nothing more to deliver.
	UntilDrained = UntilStopped - 1
)

const (
	defaultStreamPrefetch = 2000
	streamPollInterval    = 50 * time.Millisecond
	// AMQP 0-9-1 cannot say that a stream has nothing for a new consumer, so silence
	// decides. The silence must be longer if the stream's count is not zero.
	emptyStreamSilence   = time.Second
	countedStreamSilence = 10 * time.Second
)

// StreamEnd returns the offset of a stream's last message, or -1 if its last
// chunk gave none: the stream is empty, or ends in a compressed sub-batch.
func (c *Conn) StreamEnd(ctx context.Context, stream string) (int64, error) {
	end := int64(-1)
	for start := any("last"); ; start = end {
		var count int
		// With nothing acknowledged, a busy stream cannot keep this going.
		r := &streamRead{through: UntilDrained, prefetch: math.MaxUint16, visit: func(offset int64, _ *message.Message) error {
			end, count = offset, count+1
			return nil
		}}
		if err := r.run(ctx, c, stream, start); err != nil || count < r.prefetch {
			return end, err
		}
	}
}

// StreamStart returns the offset of the first message of a stream that has one.
func (c *Conn) StreamStart(ctx context.Context, stream string) (first int64, err error) {
	err = c.ReadStream(ctx, stream, 0, 0, 1, func(offset int64, _ *message.Message) error {
		first = offset
		return nil
	})
	return first, err
}

// FirstStoredWithin returns the offset of the first message that the broker has
// stored in the given time before now, rounded down to seconds, or -1.
func (c *Conn) FirstStoredWithin(ctx context.Context, stream string, age time.Duration) (int64, error) {
	first := int64(-1)
	if age < time.Second {
		return first, nil
	}
	r := &streamRead{through: UntilDrained, prefetch: 1, silence: emptyStreamSilence, visit: func(offset int64, _ *message.Message) error {
		if first < 0 {
			first = offset
		}
		return nil
	}}
	err := r.run(ctx, c, stream, fmt.Sprintf("%ds", age/time.Second))
	return first, err
}

// ReadStream passes visit the messages at offsets from to through. The broker
// converts them, and leaves out compressed sub-batches. A prefetch of 0 is the default.
func (c *Conn) ReadStream(ctx context.Context, stream string, from, through int64, prefetch int, visit func(offset int64, m *message.Message) error) error {
	r := &streamRead{through: through, prefetch: min(cmp.Or(prefetch, defaultStreamPrefetch), math.MaxUint16), visit: visit, acknowledge: true}
	return r.run(ctx, c, stream, from)
}

// streamRead is one consumer of a stream.
type streamRead struct {
	through     int64
	prefetch    int
	acknowledge bool
	// silence ends a read that has had nothing. If 0, the stream's count decides.
	silence time.Duration
	visit   func(int64, *message.Message) error
	wake    wait.Signal

	mu       sync.Mutex
	received uint64
	over     bool
	err      error
}

func (r *streamRead) run(ctx context.Context, c *Conn, stream string, start any) error {
	r.wake = wait.NewSignal()
	ch, err := c.OpenChannel(ctx, Listener{OnDelivery: r.onMessage})
	if err != nil {
		return err
	}
	defer func() {
		r.mu.Lock()
		r.over = true
		r.mu.Unlock()
		if !ch.lib.IsClosed() && ch.Close(ctx) != nil {
			c.Abort()
		}
	}()

	state, err := ch.Inspect(ctx, stream)
	if err != nil {
		return err
	}
	silence := cmp.Or(r.silence, countedStreamSilence)
	if state.Ready == 0 {
		silence = emptyStreamSilence
	}
	cancelled := ch.lib.NotifyCancel(make(chan string, 1))
	if err := ch.Consume(ctx, stream, "rabbitmq-backup", r.prefetch, map[string]any{content.StreamOffsetHeader: start}); err != nil {
		return err
	}
	return r.follow(ctx, ch, cancelled, silence)
}

func (r *streamRead) follow(ctx context.Context, ch *Channel, cancelled <-chan string, silence time.Duration) error {
	poll := time.NewTicker(streamPollInterval)
	defer poll.Stop()
	var seen uint64
	for lastDelivery := time.Now(); ; {
		select {
		case <-r.wake:
		case <-poll.C:
		case _, open := <-cancelled:
			if open {
				return fmt.Errorf("%w: the stream was deleted, or its replica stopped. Check the stream with rabbitmq-streams stream_status", broker.ErrUnavailable)
			}
			<-ch.Done()
			return ch.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}

		received, over, err := r.progress()
		switch {
		case over:
			return err
		case received > seen:
			seen, lastDelivery = received, time.Now()
			if r.acknowledge {
				err = ch.Ack(ctx, received, true)
			}
		case r.through < UntilDrained && time.Since(lastDelivery) > requestTimeout:
			err = errNoAnswer
		}
		if err == nil && r.through == UntilDrained && (seen > 0 || time.Since(lastDelivery) > silence) {
			over, err = r.isDrained(ctx, ch, seen)
		}
		if over || err != nil {
			return err
		}
	}
}

// isDrained makes a request, which the channel answers only after it has
// delivered all that it has credit for.
func (r *streamRead) isDrained(ctx context.Context, ch *Channel, seen uint64) (bool, error) {
	if err := ch.do(ctx, func() error { return ch.lib.Qos(r.prefetch, 0, false) }); err != nil {
		return false, err
	}
	received, over, err := r.progress()
	return over || received == seen || !r.acknowledge, err
}

func (r *streamRead) progress() (received uint64, over bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.received, r.over, r.err
}

func (r *streamRead) onMessage(d *Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over {
		return
	}
	properties, err := content.Parse(d.Properties)
	offset, ok := properties.Counter(content.StreamOffsetHeader)
	if err != nil || !ok {
		r.err = fmt.Errorf("%w: a delivery has no offset, so the queue is not a stream. Check whether the stream was replaced, and run the job again", broker.ErrAborted)
	} else {
		r.err = r.visit(offset, &d.Message)
	}
	r.received, r.over = d.Tag, r.err != nil || offset >= r.through
	if r.over || d.Tag%uint64(max(1, r.prefetch/2)) == 0 {
		r.wake.Send()
	}
}
