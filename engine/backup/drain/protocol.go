package drain

import (
	"errors"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// errOtherProtocol ends an attempt that has found the queue's messages to be whole only over the other protocol.
var errOtherProtocol = errors.New("the queue needs the other protocol")

// undecided is the protocol of a drain that looks at the queue's first message over AMQP 1.0. Only
// there does a message show that it has parts which AMQP 0-9-1 would drop without a trace.
const undecided manifest.Protocol = ""

// firstProtocol looks at a message only where returning it costs neither the queue's order nor a delivery that the drain may need.
func firstProtocol(facts safety.Facts) manifest.Protocol {
	const spareDeliveries = 3
	switch q := facts.Queue; {
	case facts.AMQP10 && !q.AutoDelete:
		return manifest.OverAMQP10
	case !facts.Version.SpeaksAMQP10(), q.AutoDelete, q.Limited && q.DeliveryLimit < spareDeliveries,
		q.Type == config.Quorum && (facts.Usage.Returns > 0 || q.DelayedRetry != ""):
		return manifest.OverAMQP
	default:
		return undecided
	}
}

// needsAMQP10 ignores types that would change, which a message that was published over AMQP 0-9-1 can show too.
func needsAMQP10(sections []byte) bool {
	converted := codec.ToAMQP091(sections)
	properties, _ := content.Parse(converted.Properties)
	return converted.Lost&^codec.LostTypes != 0 || codec.WasConverted(&properties)
}

// failedToConvert reports whether the broker ended the transfer because a message has no form in its protocol.
func (t *transfer) failedToConvert(err error) bool {
	if t.protocol == undecided {
		return errors.Is(err, broker.ErrAborted) && t.in.progress().delivered == 0
	}
	return t.protocol == manifest.OverAMQP && t.facts.Version.SpeaksAMQP10() && amqp091.IsConversionFailure(err)
}

// switchProtocol gives up on recognising what is in flight, because a message has other bytes over the other protocol.
func (t *transfer) switchProtocol() {
	progress := *t.entry.Drain
	if progress.Protocol = manifest.OverAMQP; t.protocol == manifest.OverAMQP {
		progress.Protocol = manifest.OverAMQP10
	}
	progress.InFlight, progress.Attempts = nil, max(0, progress.Attempts-1)
	t.entry.Drain = &progress
	t.entry.MaybeTwice += t.tracker.Expected()
	for _, batch := range t.unconfirmed {
		t.entry.MaybeTwice += batch.Count()
	}
	t.backup.update(t.entry)
}
