package queue

import (
	"errors"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

var (
	// errReadAgain ends a read that is to be repeated at once.
	errReadAgain        = errors.New("the queue is to be read again")
	errConvertedMessage = errors.New("a message was published over AMQP 1.0")
	errMoreBytes        = errors.New("the broker counts more bytes than the bodies have, as it does for AMQP 1.0 messages")
	errNoneNative       = errors.New("no message needs AMQP 1.0 after all")
)

// protocolChoice is what a run has learned of the protocol that one queue needs.
type protocolChoice struct {
	// wanted means that the queue has messages that are whole only over AMQP 1.0.
	wanted bool
	// guessed means that only an aborted read says so, which can have other causes.
	guessed bool
	// failure is why a read over AMQP 1.0 failed.
	failure error
	// switched means that the run has changed protocol, which it does once, unless a suspicion proves wrong.
	switched bool
	// suspected means that only the queue's bytes say that it is wanted. They may have been those of other messages.
	suspected bool
	// counted is the broker's count, and tally what the latest read has found of it.
	counted, tally size
	// hasBoth means that the bytes show AMQP 1.0 messages, and others have headers that AMQP 1.0 cannot carry.
	hasBoth bool
	// sawNative and sawOnlyAMQP091 mean that the latest read had a message that needs the protocol of that read.
	sawNative, sawOnlyAMQP091 bool
}

type size struct{ messages, bytes int64 }

// begin starts a read, of a queue whose bytes may be unknown.
func (p *protocolChoice) begin(countedBytes, depth int64) {
	if !p.suspected { // Otherwise the metrics may now show the first read's hold.
		p.counted = size{depth, countedBytes}
	}
	p.tally, p.hasBoth, p.sawNative, p.sawOnlyAMQP091 = size{}, false, false, false
}

// useAMQP10 reports whether the next read should try AMQP 1.0.
func (p *protocolChoice) useAMQP10() bool { return p.wanted && p.failure == nil }

// observe looks for evidence in a message, which runs on the connection's goroutine.
func (p *protocolChoice) observe(d hold.Delivery) {
	p.wanted = p.wanted || d.Converted
	if p.guessed && amqp10.ToAMQP091(d.Body).Lost&(amqp10.LostValues|amqp10.LostProperties) != 0 {
		p.guessed = false
	}
	if p.counted.bytes == 0 || p.wanted && !p.suspected {
		return
	}
	p.tally = size{p.tally.messages + 1, p.tally.bytes + amqp10.BodySize(d.Message)}
	if d.Kind == message.FromAMQP10 {
		p.sawNative = p.sawNative || amqp10.OriginOf(d.Body) >= amqp10.Native
	} else {
		p.sawOnlyAMQP091 = p.sawOnlyAMQP091 || amqp10.LosesHeaders(d.Message)
	}
}

// weighBytes follows a read over AMQP 0-9-1 that has ended well.
func (p *protocolChoice) weighBytes() {
	if !p.wanted && p.tally.messages == p.counted.messages && p.tally.bytes < p.counted.bytes {
		p.hasBoth = p.sawOnlyAMQP091
		p.wanted, p.suspected = !p.hasBoth, !p.hasBoth
	}
}

// isRefuted reports whether a read over AMQP 1.0 has found neither the suspected messages nor their bytes.
func (p *protocolChoice) isRefuted() bool { return p.suspected && !p.sawNative && p.tally != p.counted }

// evidence says why a read that has ended well is repeated.
func (p *protocolChoice) evidence() error {
	switch {
	case !p.wanted:
		return errNoneNative
	case p.suspected:
		return errMoreBytes
	default:
		return errConvertedMessage
	}
}

// switchAfter reports whether a read that ended with readErr is to be repeated over the
// other protocol. f has the usage after that read, because another read must fit the budget too.
func (p *protocolChoice) switchAfter(method safety.Method, f safety.Facts, readErr error) bool {
	if readErr == nil && !method.AMQP10 && !p.switched {
		p.weighBytes()
	}
	switch f.AMQP10 = true; {
	case readErr == nil && method.AMQP10 && p.isRefuted():
		if f.AMQP10 = false; safety.Decide(f).Refusal == nil {
			*p = protocolChoice{switched: true}
			return true
		}
	case p.switched || !f.Version.SpeaksAMQP10():
	case method.AMQP10:
		// A decimal header cannot be converted either, and an exclusive consumer leaves only basic.get.
		if p.switched = errors.Is(readErr, broker.ErrAborted) || errors.Is(readErr, broker.ErrExclusive); p.switched {
			p.failure = readErr
		}
		return p.switched
	case amqp091.IsConversionFailure(readErr) && safety.Decide(f).Method.AMQP10:
		p.guessed = !p.wanted
		p.wanted, p.switched = true, true
		return true
	case readErr == nil && p.wanted:
		// A converted copy is better than none, so it is given up only if another read is allowed.
		verdict := safety.Decide(f)
		p.switched = verdict.Refusal == nil && verdict.Method.AMQP10
		return p.switched
	}
	return false
}

// shortfall says why messages that were read by the method may not be as they were published, or is zero.
func (p *protocolChoice) shortfall(method safety.Method) reason.Reason {
	const converted = "the queue gets AMQP 1.0 messages, and the backup has them as the broker converts them to AMQP 0-9-1, without their subject, footer and some types. "
	switch {
	case p.hasBoth:
		return reason.BothProtocols.Because(converted + "Other messages have table, array or decimal headers, which a read over AMQP 1.0 would lose. " +
			"Feed the queue over one protocol, or name it in backup.allow_partial_queues or backup.amqp10_queues")
	case method.AMQP10 && p.isRefuted():
		return reason.QueueConverted.Because("the queue's bytes suggested AMQP 1.0 messages, and a read over that protocol found none that needs it. " +
			"The backup has the messages as the broker converts them to AMQP 1.0, because a third read was not safe now. The next backup uses AMQP 0-9-1")
	case method.AMQP10 && p.guessed:
		return reason.QueueConverted.Because("the broker aborted the read over AMQP 0-9-1, and no message shows why. The backup has the messages as the broker converts " +
			"them to AMQP 1.0, without headers that are tables or arrays. Look for the cause in the broker's log, and take another backup")
	case method.AMQP10 || !p.wanted:
		return reason.Reason{}
	case p.failure != nil:
		return reason.QueueConverted.Because(converted+"The read over AMQP 1.0 failed: %v. An exclusive consumer does that, and so does an AMQP 0-9-1 message with a decimal header. "+
			"Back up the queue again when it has neither", p.failure)
	case method.Get:
		return reason.QueueConverted.Because(converted + "AMQP 1.0 has no basic.get, which a queue needs if it is auto-delete, if its single active consumer is attached, " +
			"or if the job could not take the vhost's lock. Change that, or name the queue in backup.allow_partial_queues")
	default:
		return reason.QueueConverted.Because(converted + "A second read, over AMQP 1.0, was not safe now. The next backup uses AMQP 1.0")
	}
}
