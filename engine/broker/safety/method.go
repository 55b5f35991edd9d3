package safety

import (
	"math"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Return is how held messages go back to their queue.
type Return int

// The ways to return messages.
const (
	ByClosing Return = iota
	ByNack
	ByReject
	// ByDetaching is the way of AMQP 1.0. Like a nack, it does not count as a failed delivery.
	ByDetaching
)

func (r Return) String() string {
	return [...]string{ByClosing: "closing the channel", ByNack: "basic.nack", ByReject: "basic.reject", ByDetaching: "detaching the link"}[r]
}

// Method is how one queue is read and returned.
type Method struct {
	// AMQP10 means a link over AMQP 1.0, which has no basic.get.
	AMQP10 bool
	// Get means basic.get, not a consumer.
	Get    bool
	Return Return
	// OnlyFailuresCount means that the queue does not count a nack against its delivery limit.
	OnlyFailuresCount bool
	// OvertakesFrom is the least priority at which a new message can be delivered
	// before an older message. At 0, a message without a priority can be too.
	OvertakesFrom int
}

// ConsumersPerChannel is how many quorum consumers one channel returns in order.
// When a channel closes, a broker before 4.1.1 walks a map that is sorted only up to 32 keys,
// and the queue may run on such a node whichever node we are connected to.
func (m Method) ConsumersPerChannel() int {
	if m.Return == ByNack {
		return 1 << 20
	}
	return 32
}

// The broker merges each rejected message into those before it, in quadratic time.
const maxRejects = 2000

// method picks a way that leaves the queue as it was, and follows the user's
// strategy where that is harmless.
func (f Facts) method() (m Method, override string) {
	switch {
	case f.AMQP10 && !f.needsGet():
		m.AMQP10, m.Return = true, ByDetaching
		if f.Strategy == config.RequeueNack || f.Strategy == config.RequeueReject || f.Strategy == config.RequeueGet {
			override = "that strategy belongs to AMQP 0-9-1, and the queue is read over AMQP 1.0"
		}
	case f.Queue.Type == config.Quorum:
		m.Return, override = f.quorumReturn()
	default:
		m.Get = f.Strategy == config.RequeueGet || f.needsGet()
		m.Return, override = f.classicReturn(m.Get)
	}
	m.OvertakesFrom, m.OnlyFailuresCount = f.overtakesFrom(), f.MachineVersion == FreeNackMachine
	return m, override
}

// needsGet reports whether a consumer would harm a classic queue, or get nothing from it.
func (f Facts) needsGet() bool {
	// Losing its last consumer deletes an auto-delete queue.
	return f.Queue.Type != config.Quorum && (f.Queue.AutoDelete || f.NoLock != nil || f.Queue.SingleActiveConsumer && f.State.Consumers > 0)
}

func (f Facts) quorumReturn() (_ Return, override string) {
	way := ByClosing
	if f.returnsByNack() {
		way = ByNack
	}
	switch {
	case f.Strategy == config.RequeueGet:
		return way, "basic.get reorders a quorum queue"
	case f.Strategy == config.RequeueReject, f.Strategy == config.RequeueNack && way != ByNack:
		return way, "that strategy can reorder a quorum queue"
	default:
		return way, ""
	}
}

func (f Facts) classicReturn(get bool) (_ Return, override string) {
	switch {
	case f.Strategy != config.RequeueNack && f.Strategy != config.RequeueReject:
		return ByClosing, ""
	case get:
		return ByClosing, "messages taken with basic.get would go back one by one, which stalls the queue"
	case f.Queue.SingleActiveConsumer:
		return ByClosing, "that strategy would hand the queue to a waiting consumer before the messages are back"
	case f.Strategy == config.RequeueNack:
		return ByNack, ""
	case f.State.Ready > maxRejects:
		return ByClosing, "rejecting so many messages one by one would stall the queue"
	default:
		return ByReject, ""
	}
}

func (f Facts) overtakesFrom() int {
	const never, highPriority = math.MaxUint8 + 1, 5
	switch quorum := f.Queue.Type == config.Quorum; {
	case f.MayDelay(), f.Version.NewerThanTested():
		return 0 // From 4.3 a message without a priority ranks as 4.
	case quorum && f.Version.AtLeast(4, 0):
		return highPriority
	case !quorum && f.Queue.Prioritized:
		return 1
	default:
		return never
	}
}
