package drain

import (
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// errOtherProtocol ends an attempt that has found the queue's messages to be whole only over the other protocol.
var errOtherProtocol = errors.New("the queue needs the other protocol")

// undecided is the protocol of a drain that first looks at one window of messages over AMQP 1.0.
// Only there does a message show that it has parts which AMQP 0-9-1 would drop without a trace.
const undecided manifest.Protocol = ""

func firstProtocol(facts safety.Facts) manifest.Protocol {
	switch {
	case facts.Queue.AutoDelete, !facts.Version.SpeaksAMQP10():
		return manifest.OverAMQP
	case facts.AMQP10:
		return manifest.OverAMQP10
	default:
		return undecided
	}
}

// mayLook reports whether returning a window costs neither the queue's order nor a delivery that the drain may need.
// A quorum queue puts returned messages behind those that were returned earlier, unless all come back together.
func mayLook(facts safety.Facts, windows *sizer) bool {
	const spareDeliveries = 3
	q := facts.Queue
	return q.Type != config.Quorum || q.DelayedRetry == "" && (!q.Limited || q.DeliveryLimit-facts.Usage.Returns >= spareDeliveries) &&
		(!facts.Usage.HasReturned() || windows.fits(facts.State.Ready))
}

// chooseProtocol returns the link if the drain goes on over it. Otherwise the messages are back in the queue.
func (t *transfer) chooseProtocol(ctx context.Context, conn *amqp091.Conn) (consumer, error) {
	l, err := openLink(ctx, conn, t.facts, t.in)
	if err != nil {
		// Unless the queue is out of reach altogether, something in between lets only AMQP 0-9-1 through.
		t.protocol = manifest.OverAMQP
		_, err = conn.Inspect(ctx, t.queue.Name)
		return nil, err
	}
	wanted := remaining(t.entry)
	held, err := t.look(ctx, l, min(wanted, t.facts.State.Ready))
	head := newHead(held, int64(len(held)) >= wanted)
	// The same messages make the first window, so that a quorum queue would take them back together.
	t.sizer.startWith(int64(len(held)))
	var lastDelivery uint64
	for _, d := range held {
		if t.in.isLastDelivery(t.failures(d)) {
			lastDelivery = d.Tag
		}
	}
	switch {
	case errors.Is(err, broker.ErrAborted): // A decimal header has no form in AMQP 1.0.
		l.abandon()
		err = awaitConsumers(ctx, conn, t.facts)
	case err != nil:
		l.abandon()
	case head.needsLink(t.facts.State.Consumers > 0):
		t.protocol = manifest.OverAMQP10
		return l, nil
	case lastDelivery > 0:
		t.in.takesUpTo, t.keepsAllSeen = lastDelivery, lastDelivery == uint64(len(held))
		t.noteReturn(held[lastDelivery:], len(held))
		return l, nil
	default:
		t.noteReturn(held, len(held))
		err = l.finish(ctx)
	}
	if t.protocol, t.in.head = manifest.OverAMQP, head; head.isAll {
		progress := *t.entry.Drain
		progress.Bytes = 0 // An AMQP 1.0 message that was seen to lose nothing is no shortfall.
		t.entry.Drain = &progress
	}
	return nil, err
}

// noteReturn takes the messages that go back, of so many that were seen. If the last of them had been returned
// before, so may the next, and a quorum queue then puts them behind it.
func (t *transfer) noteReturn(returned []*amqp10.Delivery, seen int) {
	n := len(returned)
	if t.facts.Queue.Type != config.Quorum || n == 0 || int64(seen) >= t.facts.State.Ready || !returned[n-1].Redelivered(config.Quorum) {
		return
	}
	effect := reason.Reordered.Because("another client had returned messages to the queue, and the drain could not hold them all to learn their protocol. "+
		"So up to %d of the first messages may be stored behind other returned messages", n)
	t.entry.Effects = append(t.entry.Effects, effect)
	t.backup.update(t.entry)
	t.queue.Events.Log().Warn(effect.Text)
}

// look has the link hold one window, which grows as the messages show their size. It does not
// stop at a message that was returned before, because such messages keep their order only together.
func (t *transfer) look(ctx context.Context, l *link, wanted int64) (held []*amqp10.Delivery, err error) {
	if held, err = l.hold(ctx, 1); err != nil || len(held) == 0 {
		return held, err
	}
	// A quorum queue delivers returned messages first. If an application has all but used up the
	// deliveries of this one, the next may be on its last delivery, and could not be given back.
	if failures := t.failures(held[0]); failures > t.facts.Usage.Returns && t.in.isLastDelivery(failures+1) {
		return held, nil
	}
	if t.facts.Usage.HasReturned() { // The whole queue is known to fit, whatever its first messages suggest.
		return l.hold(ctx, wanted-1)
	}
	for before := 0; err == nil && len(held) > before; {
		var size int64
		for _, d := range held {
			size += int64(len(d.Body))
		}
		before = len(held)
		t.sizer.observe(int64(before), size)
		held, err = l.hold(ctx, min(t.sizer.allowed(), wanted)-int64(before))
	}
	return held, err
}

func (t *transfer) failures(d *amqp10.Delivery) int64 {
	count, _ := d.Counter(content.DeliveryCountHeader)
	return t.in.countedFailures(count, d.Redelivered(t.facts.Queue.Type))
}

// failedToConvert reports whether the broker ended the transfer because a message has no form in AMQP 0-9-1.
func (t *transfer) failedToConvert(err error) bool {
	return t.protocol == manifest.OverAMQP && t.facts.Version.SpeaksAMQP10() && amqp091.IsConversionFailure(err)
}

// switchProtocol gives up on recognising what is in flight, because a message has other bytes over the other protocol.
func (t *transfer) switchProtocol() {
	progress := *t.entry.Drain
	if progress.Protocol = manifest.OverAMQP; t.protocol == manifest.OverAMQP {
		progress.Protocol = manifest.OverAMQP10
	}
	progress.InFlight, progress.Attempts = nil, max(0, progress.Attempts-1)
	if t.keepsAllSeen && len(t.unconfirmed) == 0 {
		progress.Returns = t.facts.Usage.Returns // Every message that was delivered is removed.
	}
	t.entry.Drain = &progress
	t.entry.MaybeTwice += t.tracker.Expected()
	for _, batch := range t.unconfirmed {
		t.entry.MaybeTwice += batch.Count()
	}
	t.backup.update(t.entry)
}
