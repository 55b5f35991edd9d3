package amqp10

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	// MaxCredit is the most that may be granted and not yet used.
	MaxCredit = 1 << 30
	// maxMessageSize is RabbitMQ's largest message, with room for what the broker adds.
	maxMessageSize = 513 << 20
)

var errTakenBack = fmt.Errorf("%w: the broker took back messages at the end of its consumer timeout", broker.ErrHeldTooLong)

// Delivery is a message from the broker. It is valid until the callback returns.
type Delivery struct {
	// Message has the sections in Body. Its Exchange and RoutingKey are read from them.
	message.Message
	codec.Queued

	// Tag counts the receiver's deliveries from 1.
	Tag uint64
}

// Clone returns a copy that outlives the callback.
func (d *Delivery) Clone() *Delivery {
	clone := new(Delivery)
	clone.set(bytes.Clone(d.Body), d.Tag)
	return clone
}

func (d *Delivery) set(sections []byte, tag uint64) {
	*d = Delivery{Message: message.Message{Kind: message.FromAMQP10, Body: sections}, Queued: codec.ParseQueued(sections), Tag: tag}
	d.Exchange, d.RoutingKey = d.Route()
}

// Redelivered reports whether the queue may have delivered the message before. A dead-lettered
// message is not with its first acquirer either, which only a quorum queue's counts tell apart.
func (d *Delivery) Redelivered(from config.QueueType) bool {
	return !d.FirstAcquirer() && (from != config.Quorum || d.HasCounters())
}

// ReceiverOptions say how a queue is consumed.
type ReceiverOptions struct {
	// OnDelivery runs on the connection's reading goroutine, so it must make no request on the receiver.
	OnDelivery func(*Delivery)
	// Priority ranks the receiver among the queue's consumers.
	Priority int32
	// Timeout, if set, replaces the queue's consumer timeout. See [broker.Version.TakesConsumerTimeout].
	Timeout time.Duration
}

// BackupOptions are those of a consumer that takes only what the application has no room for, and may hold it for long.
func BackupOptions(version broker.Version, q broker.Queue, onDelivery func(*Delivery)) ReceiverOptions {
	options := ReceiverOptions{Priority: broker.ConsumerPriority, OnDelivery: onDelivery}
	if q.Type == config.Quorum && version.TakesConsumerTimeout() {
		options.Timeout = broker.ConsumerTimeout
	}
	return options
}

// Receiver is a consumer of one queue. It gets as many messages as it is granted credit for,
// and holds each until it is accepted. Its requests are for one goroutine at a time.
type Receiver struct {
	*conn

	onDelivery func(*Delivery)
	// limit is the count of deliveries at which the credit ends.
	limit uint64
	// acceptedUpTo is the last tag of an Ack with multiple.
	acceptedUpTo uint64

	received  atomic.Uint64
	transfers atomic.Uint32
	// The broker's delivery count and delivery ids start where it chooses.
	firstCount, firstID atomic.Uint32
	attached, detached  atomic.Bool
	// echoed is the delivery count at which the broker's last answer to a flow put the credit's end, or -1.
	echoed atomic.Int64

	// These belong to the connection's reading goroutine.
	parts    []byte
	delivery Delivery
}

// OpenReceiver connects and attaches to the queue, with no credit. The caller must call Close.
func OpenReceiver(ctx context.Context, e broker.Endpoint, vhost, queue string, options ReceiverOptions) (*Receiver, error) {
	c, err := dial(ctx, e, vhost)
	if err != nil {
		return nil, err
	}
	r := &Receiver{conn: c, onDelivery: options.OnDelivery}
	c.start(r.handle)

	properties := []codec.Encoded{codec.Symbol("rabbitmq:priority"), codec.Int(options.Priority)}
	if options.Timeout > 0 {
		properties = append(properties, codec.Symbol("rabbitmq:consumer-timeout"), codec.Uint(uint32(options.Timeout.Milliseconds())))
	}
	const asReceiver, unsettled = true, 0
	request := appendFrame(nil, attach, nil, codec.String(broker.ConsumerTagPrefix+"receiver"), codec.Uint(0), codec.Bool(asReceiver), codec.Ubyte(unsettled), nil,
		terminus(source, queueAddress(queue)), codec.AppendComposite(nil, target), nil, nil, nil, nil, nil, nil, codec.Map(properties...))
	if err := c.request(ctx, request, r.attached.Load); err != nil {
		c.Close()
		return nil, err
	}
	return r, nil
}

func (r *Receiver) handle(f *frame) error {
	switch f.kind {
	case attach:
		r.firstCount.Store(f.fields[attachDeliveryCount].Uint32())
		// A refusal has no source, and is followed by a detach that gives the reason.
		r.attached.Store(f.fields[attachSource].Present())
	case transfer:
		return r.onTransfer(f)
	case flow:
		if f.fields[flowHandle].Present() {
			r.echoed.Store(int64(f.fields[flowDeliveryCount].Uint32() + f.fields[flowCredit].Uint32() - r.firstCount.Load()))
		}
	case disposition:
		return errTakenBack
	case detach:
		if f.fields[detachError].Present() {
			return refusalIn(f.fields[detachError])
		}
		r.detached.Store(true)
	}
	return nil
}

func (r *Receiver) onTransfer(f *frame) error {
	if r.transfers.Add(1) == 1 && r.received.Load() == 0 {
		r.firstID.Store(f.fields[transferDeliveryID].Uint32())
	}
	sections, more := f.payload, f.fields[transferMore].True()
	if more || len(r.parts) > 0 {
		if r.parts = append(r.parts, sections...); len(r.parts) > maxMessageSize {
			return errMalformed
		}
		if more {
			return nil
		}
		sections, r.parts = r.parts, r.parts[:0]
	}
	r.delivery.set(sections, r.received.Add(1))
	r.onDelivery(&r.delivery)
	return nil
}

// Credit returns how many more messages the broker may send.
func (r *Receiver) Credit() int64 { return max(0, int64(r.limit-r.received.Load())) }

// Grant lets the broker send n more messages. Accepting a message grants nothing.
func (r *Receiver) Grant(ctx context.Context, n int64) error {
	r.limit = max(r.limit, r.received.Load()) + uint64(n)
	return r.write(ctx, r.flowFrame(false))
}

// Sync returns when the queue has handled all that was sent before, and OnDelivery has had
// every message that the credit allows: the credit is used up, or the queue had no more.
func (r *Receiver) Sync(ctx context.Context) error {
	r.echoed.Store(-1)
	return r.request(ctx, r.flowFrame(true), func() bool {
		// The broker repeats an answer when the queue runs empty again, so one for a larger credit may come first.
		return r.echoed.Load() == int64(uint32(max(r.limit, r.received.Load())))
	})
}

// Stop takes back the credit, and returns when OnDelivery has had the messages that were on their way.
func (r *Receiver) Stop(ctx context.Context) error {
	r.limit = r.received.Load()
	return r.Sync(ctx)
}

func (r *Receiver) flowFrame(echo bool) []byte {
	received := r.received.Load()
	return appendFrame(nil, flow, nil, codec.Uint(r.firstTransfer+r.transfers.Load()), codec.Uint(window), codec.Uint(0), codec.Uint(window),
		codec.Uint(0), codec.Uint(r.firstCount.Load()+uint32(received)), codec.Uint(uint32(max(r.limit, received)-received)), nil, codec.Bool(false), codec.Bool(echo))
}

// Ack accepts a message, which removes it from its queue; with multiple, also all earlier
// messages. It does not wait for the queue, which Sync does.
func (r *Receiver) Ack(ctx context.Context, tag uint64, multiple bool) error {
	first := tag
	if multiple {
		if tag <= r.acceptedUpTo {
			return nil
		}
		first, r.acceptedUpTo = r.acceptedUpTo+1, tag
	}
	return r.settle(ctx, first, tag, accepted)
}

// Return puts the messages from the first tag to the last back in their queue, in order and not as
// failed. It does not release them, because a quorum queue with no delivery limit would put those at its tail.
func (r *Receiver) Return(ctx context.Context, first, last uint64) error {
	return r.settle(ctx, first, last, modified)
}

func (r *Receiver) settle(ctx context.Context, first, last uint64, outcome byte) error {
	// The session's only link has every delivery id.
	idOf := func(tag uint64) codec.Encoded { return codec.Uint(r.firstID.Load() + uint32(tag-1)) }
	const asReceiver, settled = true, true
	return r.write(ctx, appendFrame(nil, disposition, nil, codec.Bool(asReceiver), idOf(first), idOf(last),
		codec.Bool(settled), codec.AppendComposite(nil, outcome)))
}

// Detach returns every held message to the queue, in order, and waits until the queue has them.
// Unlike the end of the connection, it does not mark their deliveries as failed.
func (r *Receiver) Detach(ctx context.Context) error {
	return r.request(ctx, appendFrame(nil, detach, nil, codec.Uint(0), codec.Bool(true)), r.detached.Load)
}
