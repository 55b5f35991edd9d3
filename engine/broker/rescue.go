package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker/content"
)

const (
	rescuePrefix = OwnPrefix + "return."
	// maxUnconfirmedBytes bounds the copies that are kept for a second attempt.
	maxUnconfirmedBytes = 256 << 20
)

// Rescue is what became of messages found on their last delivery, which the
// broker would drop on their return.
type Rescue struct {
	// Republished are now at the queue's tail, with a fresh count.
	Republished int64
	// Altered are those that lost another user's user_id, which only that user may publish.
	Altered int64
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
	receipts  []receipt
	// unconfirmed are the copies of the receipts from outcome.Republished on, as far as they fit.
	unconfirmed      []*Message
	unconfirmedBytes int
	// base is how many were republished before the present publisher's first.
	base     int64
	finished bool
	outcome  Rescue
}

func newRescuer(ctx context.Context, source *Conn, queue string, onBlocked func(string, bool)) *rescuer {
	return &rescuer{ctx: ctx, source: source, queue: queue, onBlocked: onBlocked, exchange: rescuePrefix + rand.Text()}
}

// published reports whether the message is one of the copies.
func (r *rescuer) published(m *Message) bool { return string(m.Exchange) == r.exchange }

func (r *rescuer) used() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.receipts) > 0
}

// save publishes a copy at once: were we killed now, the broker would drop the original.
func (r *rescuer) save(original receipt, m *Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return
	}
	if len(r.receipts) == 0 {
		r.outcome.Failure = r.connect()
	}
	if r.unconfirmedBytes > maxUnconfirmedBytes {
		r.settle()
	}
	r.receipts = append(r.receipts, original)
	if r.unconfirmedBytes > maxUnconfirmedBytes {
		return
	}
	duplicate := r.copyOf(m)
	r.unconfirmed, r.unconfirmedBytes = append(r.unconfirmed, duplicate), r.unconfirmedBytes+len(m.Body)
	r.send(duplicate)
	r.forgetConfirmed()
}

func (r *rescuer) connect() (err error) {
	r.base, r.publisher = r.outcome.Republished, nil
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
	return err
}

func (r *rescuer) copyOf(m *Message) *Message {
	properties, _ := content.Parse(m.Properties)
	properties.RemoveCounters(nil)
	if user, signed := properties.Text(content.UserID); signed && string(user) != r.source.endpoint.Username {
		properties.Remove(content.UserID)
		r.outcome.Altered++
	}
	return &Message{
		Exchange: []byte(r.exchange), RoutingKey: bytes.Clone(m.RoutingKey),
		Properties: properties.Append(nil), Body: bytes.Clone(m.Body),
	}
}

func (r *rescuer) send(duplicate *Message) {
	if r.outcome.Failure == nil && !r.publisher.Failed() {
		r.outcome.Failure = cmp.Or(r.publisher.Publish(r.ctx, duplicate), r.publisher.Flush(r.ctx))
	}
}

func (r *rescuer) forgetConfirmed() {
	for r.publisher != nil && r.outcome.Republished < r.base+r.publisher.Confirmed() {
		r.unconfirmedBytes -= len(r.unconfirmed[0].Body)
		r.unconfirmed[0], r.unconfirmed = nil, r.unconfirmed[1:]
		r.outcome.Republished++
	}
}

// settle waits for the broker's answer to every copy that was sent.
func (r *rescuer) settle() {
	if r.publisher != nil && r.outcome.Failure == nil {
		r.outcome.Failure = r.publisher.Wait(r.ctx, int64(len(r.unconfirmed))+r.outcome.Republished-r.base)
	}
	r.forgetConfirmed()
}

// awaitConfirms returns how many copies are in the queue.
func (r *rescuer) awaitConfirms() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle()
	return r.outcome.Republished
}

// finish acknowledges each original whose copy is confirmed. Copies that failed
// get a second attempt: a queue that was full has room now that its messages are held.
func (r *rescuer) finish(channels []*channel) Rescue {
	r.mu.Lock()
	r.finished = true
	r.mu.Unlock()

	if r.settle(); r.outcome.Failure != nil && !errors.Is(r.outcome.Failure, ErrDenied) {
		r.disconnect()
		r.outcome.Failure = r.connect()
		for _, duplicate := range r.unconfirmed {
			r.send(duplicate)
		}
		r.settle()
	}
	if r.outcome.Dropped = int64(len(r.receipts)) - r.outcome.Republished; r.outcome.Dropped > 0 && r.outcome.Failure == nil {
		r.outcome.Failure = fmt.Errorf("more than %d MiB of them were refused at first", maxUnconfirmedBytes>>20)
	}
	r.acknowledge(channels, r.receipts[:r.outcome.Republished])
	r.disconnect()
	return r.outcome
}

// acknowledgedTags is for a read on one channel, after finish.
func (r *rescuer) acknowledgedTags() map[uint64]bool {
	tags := map[uint64]bool{}
	for _, original := range r.receipts[:r.outcome.Republished] {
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
