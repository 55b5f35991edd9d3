package amqp091

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// Why a read did not reach the end of its queue, for errors.Is.
var (
	ErrOvertaken = errors.New("new messages kept arriving ahead of older ones")
	ErrStalled   = errors.New("the queue has messages that it did not deliver")
	ErrAbandoned = errors.New("the read was abandoned")
)

// ReadOptions tune [Conn.ReadQueue]. The zero value is safe.
type ReadOptions struct {
	Method broker.Method
	// Admit, if set, is asked before a quorum queue that was reported empty, and
	// is not, is read past its first message.
	Admit func(broker.QueueState) error
	// GetsInFlight is how many basic.get requests are pipelined.
	GetsInFlight int
	// MeanSize is the expected size of a body, if it is known.
	MeanSize int64
	// WindowBytes, if set, is how much a quorum queue is asked for at once.
	WindowBytes int64
	// OnBlocked hears when an alarm starts and stops holding up the copy of a
	// message on its last delivery. The hold lasts until the copy is safe.
	OnBlocked func(reason string, blocked bool)
	// Abandon, when closed, ends the read at once, even if that rotates a quorum queue.
	Abandon <-chan struct{}
}

// Delivery is a held message.
type Delivery struct {
	*message.Message

	// Returns is how many returns a quorum queue counts against it, with a limit or without.
	Returns int64
}

// Reading is what a read did to the queue.
type Reading struct {
	// Held is how long messages were hidden from the application.
	Held time.Duration
	// Rotated means that a quorum queue got its first messages back behind others.
	Rotated bool
	Rescue
}

// ReadQueue shows visit, in order, every message that is ready from start to
// end, and then returns them to the queue. Where later messages can get ahead of
// those that state counted, it shows these too.
//
// When ctx is cancelled or visit fails, a quorum queue is still read to the end,
// unseen: returns go behind earlier returns, so a part read would rotate it.
func (c *Conn) ReadQueue(ctx context.Context, q broker.Queue, state broker.QueueState, options ReadOptions, visit func(Delivery) error) (Reading, error) {
	if ctx.Err() != nil {
		return Reading{}, context.Cause(ctx)
	}
	h := &hold{
		conn: c, queue: q, method: options.Method, options: options, visit: visit,
		others: state.Consumers, counted: state.Ready, depth: state.Ready, wake: wait.NewSignal(),
	}
	defer context.AfterFunc(ctx, func() { h.stop(context.Cause(ctx)) })()
	// Cancelling a request would drop the connection with the read half done.
	steady := context.WithoutCancel(ctx)
	h.rescuer = newRescuer(steady, c, q.Name, options.OnBlocked)

	start := time.Now()
	readErr := h.read(steady)
	h.stop(nil)
	rescue, releaseErr := h.release(steady)
	end := h.progress()
	reading := Reading{Held: time.Since(start), Rescue: rescue, Rotated: q.Type == config.Quorum && readErr != nil && end.lastRedelivered}
	return reading, cmp.Or(end.stopped, readErr, releaseErr)
}

// hold is one read of one queue. Messages arrive on the connection's goroutine;
// everything else happens on the caller's.
type hold struct {
	conn    *Conn
	queue   broker.Queue
	method  broker.Method
	options ReadOptions
	visit   func(Delivery) error
	rescuer *rescuer
	wake    wait.Signal

	channels  []*channel
	consumers []consumer
	// others is how many consumers the application has.
	others int
	// sawEmpty means that, at some moment, the queue had nothing ready.
	sawEmpty bool

	mu sync.Mutex
	// counted is how many messages were ready at the start, and depth how many are expected by now.
	counted, depth int64
	// wakeAt is the count of answers that the caller is waiting for.
	wakeAt int64
	tally  tally
	ended  bool
}

// tally is how far a read has come.
type tally struct {
	taken, bytes int64
	// empties counts the basic.get requests that found nothing.
	empties         int64
	lastTag         uint64
	lastRedelivered bool
	// outranking means that a message was taken which may have overtaken an older one.
	outranking bool
	// copies counts the rescuer's own messages among those taken.
	copies int64
	// stopped is why visit is no longer called.
	stopped error
}

func (t tally) answers() int64 { return t.taken + t.empties }

type consumer struct {
	channel *channel
	tag     string
	// after is the channel's last delivery tag before this consumer's first.
	after uint64
}

func (h *hold) read(ctx context.Context) error {
	switch {
	case h.queue.Type == config.Quorum:
		return h.readQuorum(ctx)
	case h.depth == 0:
		return nil
	case h.method.Get:
		return h.readByGet(ctx)
	}
	err := h.readClassic(ctx)
	if errors.Is(err, broker.ErrExclusive) {
		h.channels, h.consumers = nil, nil
		h.method.Get, h.method.Return = true, broker.ByClosing
		return h.readByGet(ctx)
	}
	return err
}

func (h *hold) openChannel(ctx context.Context) (*channel, error) {
	index := len(h.channels)
	ch, err := h.conn.openChannel(ctx, listener{
		message:  func(d *delivery) { h.onMessage(index, d) },
		getEmpty: h.onGetEmpty,
	})
	if err != nil {
		return nil, err
	}
	h.channels = append(h.channels, ch)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tally.lastTag = 0
	return ch, nil
}

func (h *hold) channel() *channel { return h.channels[len(h.channels)-1] }

func (h *hold) onMessage(channelIndex int, d *delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := &h.tally
	t.taken++
	t.bytes += int64(len(d.Body))
	t.lastTag, t.lastRedelivered = d.tag, d.redelivered

	properties, _ := content.Parse(d.Properties)
	returns := h.returnsOf(d, &properties)
	switch {
	case h.rescuer.published(&d.Message):
		t.copies++
	case h.queue.Type == config.Quorum || t.taken <= h.goal(*t):
		priority, _ := properties.Octet(content.Priority)
		t.outranking = t.outranking || int(priority) >= h.method.OvertakesFrom
		h.show(Delivery{Message: &d.Message, Returns: returns})
	}
	// Even where a nack is free, the broker drops a message whose count is past the limit.
	if h.queue.Limited && returns >= h.queue.DeliveryLimit {
		h.rescuer.save(receipt{channel: channelIndex, tag: d.tag}, &d.Message)
	}
	if t.answers() == h.wakeAt {
		h.wake.Send()
	}
}

// show needs the lock.
func (h *hold) show(d Delivery) {
	if h.ended || h.tally.stopped != nil {
		return
	}
	if h.tally.stopped = h.visit(d); h.tally.stopped != nil {
		h.wake.Send()
	}
}

// returnsOf believes the header only on a redelivery: on a first one it is the publisher's.
func (h *hold) returnsOf(d *delivery, properties *content.Properties) int64 {
	if h.queue.Type != config.Quorum || !d.redelivered {
		return 0
	}
	failed, _ := properties.Counter(content.DeliveryCountHeader)
	// From 4.3 a node gives every return in a header of its own, and leaves the other out while it is 0.
	all, apart := properties.Counter(content.AcquiredCountHeader)
	switch {
	case !apart || !h.conn.Version.AtLeast(4, 3):
		return failed
	case !h.method.OnlyFailuresCount:
		return all
	case failed > all:
		return 0
	default:
		return failed
	}
}

func (h *hold) onGetEmpty() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tally.empties++; h.tally.answers() == h.wakeAt {
		h.wake.Send()
	}
}

// stop ends the calls to visit. A cause counts only if the read was not over.
func (h *hold) stop(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.ended && h.tally.stopped == nil {
		h.tally.stopped = cause
	}
	h.ended = h.ended || cause == nil
	h.wake.Send()
}

func (h *hold) progress() tally {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.tally
}

func (h *hold) setDepth(depth int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.depth = depth
}
