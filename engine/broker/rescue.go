package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker/content"
)

const rescuePrefix = "rabbitmq-backup.return."

// ErrBlocked means that the broker takes no messages for now.
var ErrBlocked = errors.New("an alarm blocks publishers")

// Rescue is what became of messages found on their last delivery, which the
// broker would drop on their return.
type Rescue struct {
	// Republished are now at the queue's tail, with a fresh count.
	Republished int64
	// Altered are those of them that lost a user_id, routing key or CC header,
	// because this user may not publish them as they were.
	Altered int64
	// Dropped could not be published, for the reason in Failure.
	Dropped int64
	Failure error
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

	mu        sync.Mutex
	conn      *Conn
	publisher *Publisher
	// exchange delivers to the queue alone, whatever the key. It is "" if we may not declare it.
	exchange string
	receipts []receipt
	finished bool
	outcome  Rescue
}

// CheckRescue returns the reason why a message on its last delivery could not
// be published back now, if there is one. It publishes to no queue.
func (c *Conn) CheckRescue(ctx context.Context) error {
	conn, err := c.endpoint.Dial(ctx, c.vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	publisher, err := conn.NewPublisher(ctx, func(reason string, _ bool) { fail(fmt.Errorf("%w: %s", ErrBlocked, reason)) })
	if err != nil {
		return err
	}
	nowhere := &Message{RoutingKey: []byte(rescuePrefix + rand.Text()), Properties: new(content.Properties).Append(nil)}
	if err = cmp.Or(publisher.Publish(ctx, nowhere), publisher.Flush(ctx), publisher.Wait(ctx, 1)); errors.Is(err, ErrUnroutable) {
		return nil
	}
	return err
}

func (r *rescuer) used() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.receipts) > 0
}

func (r *rescuer) publish(original receipt, m *Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return
	}
	if r.receipts = append(r.receipts, original); len(r.receipts) == 1 {
		r.outcome.Failure = r.connect()
	}
	if r.outcome.Failure == nil {
		r.outcome.Failure = r.publisher.Publish(r.ctx, r.copyOf(m))
	}
	// Not buffered: were we killed now, the broker would drop the original.
	if r.outcome.Failure == nil {
		r.outcome.Failure = r.publisher.Flush(r.ctx)
	}
}

func (r *rescuer) connect() (err error) {
	if r.conn, err = r.source.endpoint.Dial(r.ctx, r.source.vhost); err != nil {
		return err
	}
	exchange := rescuePrefix + rand.Text()
	err = r.conn.Do(r.ctx, func(ch *amqp.Channel) error {
		if err := ch.ExchangeDeclare(exchange, amqp.ExchangeFanout, false, true, false, false, nil); err != nil {
			return err
		}
		return ch.QueueBind(r.queue, "", exchange, false, nil)
	})
	if err == nil {
		r.exchange = exchange
	} else if !errors.Is(err, ErrDenied) {
		return err
	}
	r.publisher, err = r.conn.NewPublisher(r.ctx, r.onBlocked)
	return err
}

func (r *rescuer) copyOf(m *Message) *Message {
	properties, _ := content.Parse(m.Properties)
	properties.RemoveCounters(nil)
	duplicate := &Message{Exchange: []byte(r.exchange), RoutingKey: m.RoutingKey, Body: m.Body}

	user, signed := properties.Text(content.UserID)
	altered := signed && string(user) != r.source.endpoint.Username
	if altered {
		properties.Remove(content.UserID)
	}
	_, copied := properties.Headers().Get("CC")
	switch exact := !copied && string(m.RoutingKey) == r.queue; {
	case exact && (len(m.Exchange) == 0 || r.exchange == ""):
		duplicate.Exchange = nil
	case r.exchange == "":
		// The default exchange routes by key and by CC, so both must give way.
		duplicate.RoutingKey, altered = []byte(r.queue), true
		if copied {
			properties.SetHeaders(properties.Headers().AppendWithout(nil, func(name []byte) bool { return string(name) == "CC" }))
		}
	}
	if altered {
		r.outcome.Altered++
	}
	duplicate.Properties = properties.Append(nil)
	return duplicate
}

// finish acknowledges each original whose copy is confirmed.
func (r *rescuer) finish(channels []*channel) Rescue {
	r.mu.Lock()
	r.finished = true
	r.mu.Unlock()

	if r.publisher != nil {
		if err := r.publisher.Wait(r.ctx, r.publisher.Sent()); r.outcome.Failure == nil {
			r.outcome.Failure = err
		}
		r.outcome.Republished = r.publisher.Confirmed()
	}
	r.outcome.Dropped = int64(len(r.receipts)) - r.outcome.Republished
	r.acknowledge(channels, r.receipts[:r.outcome.Republished])
	r.disconnect()
	return r.outcome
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
	if r.exchange != "" {
		// One left behind is transient, and nothing publishes to it.
		_ = r.conn.Do(r.ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(r.exchange, false, false) })
	}
	r.conn.Close()
}
