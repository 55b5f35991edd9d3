package journal

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// windowBytes is about how much the broker is asked for at once. It loads all of that into memory.
	windowBytes = 256 << 20
	minWindow   = 16
	// longestHold is under the shortest consumer_timeout that RabbitMQ recommends, which is five minutes.
	longestHold = 4 * time.Minute
	// longestDelivery is how long the messages that have left a companion may take to arrive.
	longestDelivery = 30 * time.Second
)

// firstWindow is for a queue whose messages have not been seen. It assumes 1 KiB, and a backlog in every companion.
func firstWindow(queues int) int { return min(max((windowBytes>>10)/max(queues, 1), 256), 16384) }

// session is one consumer of a companion. The lock of the [appender] guards it.
type session struct {
	consumer *sharedConsumer
	window   int64
	// delivered and acknowledged are delivery tags. A tag plus base is its message's number.
	delivered, acknowledged, base int64
	bytes                         int64
	// repeats is how many of the next deliveries the journal should have already.
	repeats int64
	// mismatched means that the deliveries were not the expected ones, so nothing is acknowledged and all are read again.
	mismatched bool
	// pressed means that half of the window has been in use.
	pressed bool
	// nextWindow is set when the consumer should start again with that window.
	nextWindow int
	// leaving means that the consumer is cancelled, and ends once all that it holds is acknowledged.
	leaving bool
	// shared means that another consumer has been seen since the companion was last read to its end.
	shared bool
	// previous is the last probe, and settledAck is what was acknowledged when the companion was last empty.
	previous   probe
	settledAck int64
	// expected is the delivery tag that the messages which were seen to be ready will reach.
	// expectedSince is when the companion first had none ready although some had not arrived, or 0.
	expected, expectedSince int64
}

// probe is a question to the companion, with how far the session was when it asked.
type probe struct {
	asked                   int64
	read                    amount
	delivered, acknowledged int64
	// empty means that no message was ready, or known to be on its way.
	empty bool
}

func (s *session) unacknowledged() int64 { return s.delivered - s.acknowledged }

// admit counts a delivery, and reports whether it is to be journaled.
func (s *session) admit(t *tail, redelivered bool, digest uint16) bool {
	if s.delivered++; s.delivered == 1 {
		if s.repeats = t.repeats(digest); !redelivered || s.repeats == 0 || s.repeats > s.window {
			s.repeats, t.Heads = 0, nil
		}
		s.base = t.Last.Number - s.repeats
	}
	if s.mismatched || s.repeats == 0 {
		return !s.mismatched
	}
	if s.repeats--; !redelivered || s.repeats == 0 && digest != t.Last.Digest {
		s.mismatched, t.Heads = true, nil
	}
	return false
}

// tagThrough returns the tag that acknowledges the messages up to a number, or 0 if there is nothing to acknowledge.
func (s *session) tagThrough(number int64) int64 {
	if tag := number - s.base; s.consumer != nil && s.repeats == 0 && !s.mismatched && s.acknowledged < tag && tag <= s.delivered {
		return tag
	}
	return 0
}

// betterWindow returns the window that suits the messages so far, given how many queues are
// busy. A change costs a pause, so it returns 0 unless the present window is far off.
func (s *session) betterWindow(busy int) int {
	if s.delivered == 0 || s.repeats > 0 {
		return 0
	}
	size := s.bytes/s.delivered + broker.DeliveryOverhead
	fits := min(max(windowBytes/size, minWindow), amqp091.MaxPrefetch)
	switch share := fits / int64(max(busy, 1)); {
	case fits <= s.window/4:
		return int(fits)
	case s.pressed && share >= 2*s.window:
		return int(share)
	default:
		return 0
	}
}

// mustLetGo reports whether a commit should acknowledge the last message too. If that acknowledgement is lost, nothing
// tells the message from an identical later one, and it is stored twice. So it is held for as long as it can be.
func (q *queue) mustLetGo(now int64, probeEvery time.Duration) bool {
	s := q.session
	if s == nil || s.tagThrough(q.state.Tail.Last.Number) == 0 {
		return false
	}
	hold := longestHold.Milliseconds()
	if ttl := q.state.Backlog.ShortestTTL; ttl != nil {
		hold = min(hold, *ttl/2) // Once it is returned, it could expire, and an identical one be taken for it.
	}
	reachable := now-q.state.ReadTo <= 5*probeEvery.Milliseconds()
	return s.leaving || reachable && (q.entry.Deleted || now-q.state.LastArrival >= hold)
}

// beginProbe is called before the companion is asked for its state.
func (q *queue) beginProbe(now int64) probe {
	return probe{asked: now, read: q.state.Backlog.Read, delivered: q.session.delivered, acknowledged: q.session.acknowledged}
}

// endProbe takes the answer. A companion with nothing ready has sent all that had arrived, but
// the answer can overtake those messages. So it is believed when the next answer comes.
func (q *queue) endProbe(p probe, answer broker.QueueState) {
	s, backlog := q.session, &q.state.Backlog
	// A queue that was too busy to answer is reported with no messages and no consumers.
	if answer.Consumers == 0 {
		backlog.Behind = true
		return
	}
	previous := s.previous
	q.waiting, s.shared = answer.Ready, s.shared || answer.Consumers > 1
	p.empty = q.hasAllArrived(p, answer.Ready)
	s.previous = p
	backlog.Behind = backlog.Behind || !p.empty || s.delivered-s.settledAck >= s.window
	backlog.Peak = max(backlog.Peak, answer.Ready+s.delivered-previous.delivered+s.window)
	if !previous.empty || s.mismatched {
		return
	}
	if s.repeats > 0 {
		s.mismatched, q.state.Tail.Heads = true, nil
		return
	}
	if s.delivered == 0 {
		q.state.Tail.Heads = nil
	}
	span, peak := manifest.Range{First: q.state.ReadTo, Last: previous.asked}, backlog.Peak
	q.settleBacklog(span, previous.read)
	if !p.empty { // The next backlog has begun.
		backlog.Behind, backlog.Peak = true, peak
	}
	if s.shared {
		q.addLoss(manifest.Gap{Range: manifest.Range{First: span.First, Last: p.asked}, Code: reason.CompanionShared})
	}
	q.state.ReadTo, s.settledAck, s.shared = max(q.state.ReadTo, previous.asked), previous.acknowledged, answer.Consumers > 1
}

// hasAllArrived reports whether the companion is empty, and what it was seen to have has been delivered. A backlog
// that fits the window leaves it at once, and arrives only when the replica on the consumer's node has read it.
func (q *queue) hasAllArrived(p probe, ready int64) bool {
	s := q.session
	switch {
	case ready > 0:
		s.expected, s.expectedSince = max(s.expected, p.delivered+ready), 0
		return false
	case s.delivered >= s.expected, s.shared:
	case s.expectedSince == 0:
		s.expectedSince = p.asked
		return false
	case p.asked-s.expectedSince < longestDelivery.Milliseconds():
		return false
	default:
		// A companion may count an expired message until it is about to deliver it.
		q.addLoss(manifest.Gap{Range: manifest.Range{First: q.state.ReadTo, Last: p.asked}, Code: reason.Expired})
	}
	s.expected, s.expectedSince = 0, 0
	return true
}
