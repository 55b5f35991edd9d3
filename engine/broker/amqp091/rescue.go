package amqp091

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

const (
	rescuePrefix = broker.OwnPrefix + "return."
	// maxKeptBytes bounds the copies that are kept for a second attempt.
	maxKeptBytes = 256 << 20
)

// Rescue is what became of messages found on their last delivery, which the
// broker would drop on their return.
type Rescue struct {
	// Republished are now at the queue's tail, with a fresh count.
	Republished int64
	// Altered are those that lost another user's user_id, which only that user may publish.
	Altered int64
	// InDoubt were published again because the connection was lost before their confirms.
	InDoubt int64
	// Dropped could not be published, for the reason in Failure.
	Dropped int64
	Failure error
}

// CheckRescue returns ErrDenied if this user could not publish a message back
// to the queue with its routing key. It removes things that do not exist, which
// needs the same permissions as making them, and changes nothing.
func (c *Conn) CheckRescue(ctx context.Context, queue string) error {
	exchange := rescuePrefix + rand.Text()
	return c.Do(ctx, func(ch *amqp.Channel) error {
		if !c.mayRescue {
			if err := ch.ExchangeDelete(exchange, false, false); err != nil {
				return err
			}
			if err := ch.ExchangeUnbind(exchange, "", exchange, false, nil); err != nil {
				return err
			}
			c.mayRescue = true
		}
		return ch.QueueUnbind(queue, "", exchange, nil)
	})
}

// receipt names a held message.
type receipt struct {
	channel int
	tag     uint64
}

// rescued is a message on its last delivery, with the copy that is to replace it.
type rescued struct {
	original  receipt
	duplicate *message.Message
}

// rescuer publishes copies of such messages to their own queue. It has its own
// connection, so that an alarm cannot block the one that holds the originals.
type rescuer struct {
	ctx       context.Context // Messages arrive through a callback.
	source    *Conn
	queue     string
	onBlocked func(reason string, blocked bool)
	// exchange delivers to the queue alone, whatever the routing key and CC header.
	exchange string

	mu        sync.Mutex
	conn      *Conn
	publisher *Publisher
	// answered is how many copies the present publisher has had an answer to.
	answered int64
	// found is how many messages were on their last delivery. Each is in one of the
	// lists below, unless there was no room to keep its copy.
	found int64
	// unanswered and refused are kept for a second attempt, and take keptBytes.
	unanswered, refused []rescued
	keptBytes           int
	// replaced are the originals whose copies are in the queue.
	replaced []receipt
	finished bool
	outcome  Rescue
}

func newRescuer(ctx context.Context, source *Conn, queue string, onBlocked func(string, bool)) *rescuer {
	return &rescuer{ctx: ctx, source: source, queue: queue, onBlocked: onBlocked, exchange: rescuePrefix + rand.Text()}
}

// published reports whether the message is one of the copies.
func (r *rescuer) published(m *message.Message) bool { return string(m.Exchange) == r.exchange }

func (r *rescuer) used() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.found > 0
}

// save publishes a copy at once: were we killed now, the broker would drop the original.
func (r *rescuer) save(original receipt, m *message.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return
	}
	if r.found++; r.found == 1 {
		r.outcome.Failure = r.connect()
	}
	if r.keptBytes > maxKeptBytes {
		r.settle()
	}
	if r.keptBytes > maxKeptBytes {
		return
	}
	r.keptBytes += len(m.Body)
	r.send(rescued{original: original, duplicate: r.copyOf(m)})
	r.collectAnswers()
}

func (r *rescuer) connect() (err error) {
	r.answered, r.publisher = 0, nil
	if r.conn, err = r.source.endpoint.Dial(r.ctx, r.source.vhost); err != nil {
		return err
	}
	err = r.conn.Do(r.ctx, func(ch *amqp.Channel) error {
		if err := ch.ExchangeDeclare(r.exchange, amqp.ExchangeFanout, false, true, false, false, nil); err != nil {
			return err
		}
		return ch.QueueBind(r.queue, "", r.exchange, false, nil)
	})
	if err == nil {
		r.publisher, err = r.conn.NewPublisher(r.ctx, r.onBlocked)
	}
	if err == nil {
		r.publisher.countNacks.Store(true)
	}
	return err
}

func (r *rescuer) copyOf(m *message.Message) *message.Message {
	properties, _ := content.Parse(m.Properties)
	properties.RemoveCounters(nil)
	if user, signed := properties.Text(content.UserID); signed && string(user) != r.source.endpoint.Username {
		properties.Remove(content.UserID)
		r.outcome.Altered++
	}
	return &message.Message{
		Exchange: []byte(r.exchange), RoutingKey: bytes.Clone(m.RoutingKey),
		Properties: properties.Append(nil), Body: bytes.Clone(m.Body),
	}
}

func (r *rescuer) send(m rescued) {
	r.unanswered = append(r.unanswered, m)
	if r.outcome.Failure == nil && !r.publisher.Failed() {
		r.outcome.Failure = cmp.Or(r.publisher.Publish(r.ctx, m.duplicate), r.publisher.Flush(r.ctx))
	}
}

// collectAnswers judges each copy alone: a full queue can refuse one and take the next.
func (r *rescuer) collectAnswers() {
	for r.publisher != nil && r.answered < r.publisher.Confirmed() {
		m := r.unanswered[0]
		r.unanswered[0], r.unanswered = rescued{}, r.unanswered[1:]
		if r.answered++; r.publisher.wasNacked(r.answered) {
			r.refused = append(r.refused, m)
			continue
		}
		r.keptBytes -= len(m.duplicate.Body)
		r.replaced = append(r.replaced, m.original)
	}
}

// settle waits for the broker's answer to every copy that was sent.
func (r *rescuer) settle() {
	if r.publisher != nil && r.outcome.Failure == nil {
		r.outcome.Failure = r.publisher.Wait(r.ctx, r.publisher.Sent())
	}
	r.collectAnswers()
}

// awaitConfirms returns how many copies are in the queue.
func (r *rescuer) awaitConfirms() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle()
	return int64(len(r.replaced))
}

// finish acknowledges each original whose copy is confirmed. Copies that failed
// get a second attempt: a queue that was full has room now that its messages are held.
func (r *rescuer) finish(channels []*channel) Rescue {
	r.mu.Lock()
	r.finished = true
	r.mu.Unlock()

	r.settle()
	if again := slices.Concat(r.refused, r.unanswered); len(again) > 0 && !errors.Is(r.outcome.Failure, broker.ErrDenied) {
		if r.publisher != nil {
			r.outcome.InDoubt = r.publisher.Sent() - r.answered
		}
		r.disconnect()
		r.refused, r.unanswered, r.outcome.Failure = nil, nil, r.connect()
		for _, m := range again {
			r.send(m)
		}
		r.settle()
	}
	r.outcome.Republished = int64(len(r.replaced))
	switch r.outcome.Dropped = r.found - r.outcome.Republished; {
	case r.outcome.Dropped == 0, r.outcome.Failure != nil:
	case len(r.refused) > 0:
		r.outcome.Failure = ErrRejected
	default:
		r.outcome.Failure = fmt.Errorf("more than %d MiB of them were refused at first", maxKeptBytes>>20)
	}
	r.acknowledge(channels, r.replaced)
	r.disconnect()
	return r.outcome
}

// acknowledgedTags is for a read on one channel, after finish.
func (r *rescuer) acknowledgedTags() map[uint64]bool {
	tags := map[uint64]bool{}
	for _, original := range r.replaced {
		tags[original.tag] = true
	}
	return tags
}

// acknowledge ignores failures: the broker then drops the original itself.
func (r *rescuer) acknowledge(channels []*channel, originals []receipt) {
	// A channel puts settlements aside when too many are pending, and forgets them when it closes.
	const pending = 16
	for i, original := range originals {
		ch := channels[original.channel]
		_ = ch.do(r.ctx, func() error { return ch.Ack(original.tag, false) })
		if i%pending == pending-1 || i == len(originals)-1 {
			_, _ = ch.inspect(r.ctx, r.queue)
		}
	}
}

func (r *rescuer) disconnect() {
	if r.conn == nil {
		return
	}
	// One left behind is transient, and nothing publishes to it.
	_ = r.conn.Do(r.ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(r.exchange, false, false) })
	r.conn.Close()
}
