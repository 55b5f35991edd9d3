package hold

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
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
	// Altered messages lost another user's user_id, which only that user may publish.
	Altered int64
	// InDoubt were published again because the connection was lost before their confirms.
	InDoubt int64
	// Dropped could not be published, for the reason in Failure.
	Dropped int64
	Failure error
}

// CheckRescue returns broker.ErrDenied if this user could not publish a message
// back to the queue with its routing key. It changes nothing.
func CheckRescue(ctx context.Context, conn *amqp091.Conn, queue string) error {
	return conn.CheckRouting(ctx, rescuePrefix, queue)
}

// publisher sends copies over the protocol that delivered their originals.
type publisher interface {
	Publish(ctx context.Context, m *message.Message) error
	Flush(ctx context.Context) error
	Wait(ctx context.Context, n int64) error
	Sent() int64
	Confirmed() int64
	Failed() bool
	ContinueAfterNacks()
	WasNacked(number int64) bool
}

// rescued is a message on its last delivery, with the copy that is to replace it.
type rescued struct {
	original  receipt
	duplicate *message.Message
}

// rescuer publishes copies of such messages to their own queue. It has its own
// connection, so that an alarm cannot block the connection that holds the originals.
type rescuer struct {
	ctx          context.Context // It is stored because messages arrive through a callback.
	client       *amqp091.Client
	vhost, queue string
	overAMQP10   bool
	onBlocked    func(reason string, blocked bool)
	// exchange delivers to the queue alone, whatever the routing key and CC header.
	exchange string

	mu        sync.Mutex
	conn      *amqp091.Conn
	publisher publisher
	// link is the publisher if that has a connection of its own.
	link *amqp10.Publisher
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

func newRescuer(ctx context.Context, client *amqp091.Client, vhost, queue string, options Options) *rescuer {
	return &rescuer{
		ctx: ctx, client: client, vhost: vhost, queue: queue,
		overAMQP10: options.Method.AMQP10, onBlocked: options.OnBlocked, exchange: rescuePrefix + rand.Text(),
	}
}

func (r *rescuer) isCopy(m *message.Message) bool { return string(m.Exchange) == r.exchange }

func (r *rescuer) used() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.found > 0
}

// save publishes a copy at once: if the job were killed now, the broker would drop the original.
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
		r.awaitAnswers()
	}
	if r.keptBytes > maxKeptBytes {
		return
	}
	duplicate := r.copyOf(m)
	r.keptBytes += len(duplicate.Body)
	r.send(rescued{original: original, duplicate: duplicate})
	r.collectAnswers()
}

func (r *rescuer) connect() (err error) {
	r.answered, r.publisher = 0, nil
	if r.conn, err = r.client.Dial(r.ctx, r.vhost); err != nil {
		return err
	}
	exchange := amqp091.Exchange{Name: r.exchange, Type: "fanout", AutoDelete: true}
	if err := r.conn.DeclareExchange(r.ctx, exchange, amqp091.Binding{Source: r.exchange, Destination: r.queue}); err != nil {
		return err
	}
	publisher, err := r.openPublisher()
	if err == nil {
		r.publisher = publisher
		publisher.ContinueAfterNacks()
	}
	return err
}

func (r *rescuer) openPublisher() (_ publisher, err error) {
	if !r.overAMQP10 {
		return r.conn.NewPublisher(r.ctx, r.onBlocked)
	}
	r.link, err = amqp10.OpenPublisher(r.ctx, r.client.Endpoint, r.vhost, r.onBlocked)
	return r.link, err
}

func (r *rescuer) copyOf(m *message.Message) *message.Message {
	duplicate := &message.Message{Kind: m.Kind, Exchange: []byte(r.exchange), RoutingKey: bytes.Clone(m.RoutingKey)}
	if r.overAMQP10 {
		sections := codec.ParseQueued(m.Body)
		duplicate.Body = sections.AppendPublished(nil, r.dropsUserID(sections.UserID()))
		return duplicate
	}
	properties, _ := content.Parse(m.Properties)
	properties.RemoveCounters(nil)
	if r.dropsUserID(properties.Text(content.UserID)) {
		properties.Remove(content.UserID)
	}
	duplicate.Properties, duplicate.Body = properties.Append(nil), bytes.Clone(m.Body)
	return duplicate
}

// dropsUserID reports whether a user id is one that we may not publish, and counts those.
func (r *rescuer) dropsUserID(user []byte, signed bool) bool {
	foreign := signed && string(user) != r.client.Username
	if foreign {
		r.outcome.Altered++
	}
	return foreign
}

func (r *rescuer) send(m rescued) {
	r.unanswered = append(r.unanswered, m)
	if r.outcome.Failure == nil && !r.publisher.Failed() {
		r.outcome.Failure = cmp.Or(r.publisher.Publish(r.ctx, m.duplicate), r.publisher.Flush(r.ctx))
	}
}

// collectAnswers judges each copy alone: a full queue can refuse one copy and take the next.
func (r *rescuer) collectAnswers() {
	for r.publisher != nil && r.answered < r.publisher.Confirmed() {
		m := r.unanswered[0]
		r.unanswered[0], r.unanswered = rescued{}, r.unanswered[1:]
		if r.answered++; r.publisher.WasNacked(r.answered) {
			r.refused = append(r.refused, m)
			continue
		}
		r.keptBytes -= len(m.duplicate.Body)
		r.replaced = append(r.replaced, m.original)
	}
}

// awaitAnswers waits for the broker's answer to every copy that was sent.
func (r *rescuer) awaitAnswers() {
	if r.publisher != nil && r.outcome.Failure == nil {
		r.outcome.Failure = r.publisher.Wait(r.ctx, r.publisher.Sent())
	}
	r.collectAnswers()
}

// awaitConfirms returns how many copies are in the queue.
func (r *rescuer) awaitConfirms() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaitAnswers()
	return int64(len(r.replaced))
}

// finish acknowledges each original whose copy is confirmed. Copies that failed
// get a second attempt: a queue that was full has room now that its messages are held.
func (r *rescuer) finish() Rescue {
	r.mu.Lock()
	r.finished = true
	r.mu.Unlock()

	r.awaitAnswers()
	if again := slices.Concat(r.refused, r.unanswered); len(again) > 0 && !errors.Is(r.outcome.Failure, broker.ErrDenied) {
		if r.publisher != nil {
			r.outcome.InDoubt = r.publisher.Sent() - r.answered
		}
		r.disconnect()
		r.refused, r.unanswered, r.outcome.Failure = nil, nil, r.connect()
		for _, m := range again {
			r.send(m)
		}
		r.awaitAnswers()
	}
	r.outcome.Republished = int64(len(r.replaced))
	switch r.outcome.Dropped = r.found - r.outcome.Republished; {
	case r.outcome.Dropped == 0, r.outcome.Failure != nil:
	case len(r.refused) > 0:
		r.outcome.Failure = broker.ErrRejected
	default:
		r.outcome.Failure = fmt.Errorf("the queue refused more than %d MiB of copies, which is more than can be kept for a second attempt", maxKeptBytes>>20)
	}
	r.acknowledgeOriginals()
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

// acknowledgeOriginals ignores failures, because the broker then drops the original itself.
func (r *rescuer) acknowledgeOriginals() {
	// A channel buffers acknowledgements when too many are pending, and loses them when it closes.
	const pending = 16
	for i, original := range r.replaced {
		_ = original.channel.Ack(r.ctx, original.tag, false)
		if i%pending == pending-1 || i == len(r.replaced)-1 {
			_, _ = original.channel.Inspect(r.ctx, r.queue)
		}
	}
}

func (r *rescuer) disconnect() {
	if r.link != nil {
		r.link.Close()
	}
	if r.conn != nil {
		// An exchange that is left behind is transient, and nothing publishes to it.
		_ = r.conn.DeleteExchange(r.ctx, r.exchange)
		r.conn.Close()
	}
}
