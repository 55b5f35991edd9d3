package safety

import (
	"math"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// The broker merges each rejected message into those before it, in quadratic time.
const maxRejects = 2000

// method picks a way that leaves the queue as it was, and follows the user's
// strategy where that is harmless.
func (f Facts) method() (m broker.Method, override string) {
	if f.Queue.Type == config.Quorum {
		m.Return, override = f.quorumReturn()
	} else {
		// Losing its last consumer deletes an auto-delete queue.
		m.Get = f.Strategy == config.RequeueGet || f.Queue.AutoDelete || f.NoLock != nil ||
			f.Queue.SingleActiveConsumer && f.State.Consumers > 0
		m.Return, override = f.classicReturn(m.Get)
	}
	m.OvertakesFrom, m.OnlyFailuresCount = f.overtakesFrom(), f.MachineVersion == FreeNackMachine
	return m, override
}

func (f Facts) quorumReturn() (_ broker.Return, override string) {
	way := broker.ByClosing
	if f.returnsByNack() {
		way = broker.ByNack
	}
	switch {
	case f.Strategy == config.RequeueGet:
		return way, "basic.get reorders a quorum queue"
	case f.Strategy == config.RequeueReject, f.Strategy == config.RequeueNack && way != broker.ByNack:
		return way, "it can reorder a quorum queue"
	default:
		return way, ""
	}
}

func (f Facts) classicReturn(get bool) (_ broker.Return, override string) {
	switch {
	case f.Strategy != config.RequeueNack && f.Strategy != config.RequeueReject:
		return broker.ByClosing, ""
	case get:
		return broker.ByClosing, "messages taken with basic.get would go back one by one, which stalls the queue"
	case f.Queue.SingleActiveConsumer:
		return broker.ByClosing, "it would hand the queue to a waiting consumer before the messages are back"
	case f.Strategy == config.RequeueNack:
		return broker.ByNack, ""
	case f.State.Ready > maxRejects:
		return broker.ByClosing, "rejecting so many messages one by one would stall the queue"
	default:
		return broker.ByReject, ""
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
