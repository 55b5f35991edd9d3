package broker

import "terraform-provider-rabbitmqbackup/engine/config"

// Queue is what decides how a classic or quorum queue can be read safely.
type Queue struct {
	Name                 string
	Type                 config.QueueType
	AutoDelete           bool
	SingleActiveConsumer bool
	// DeliveryLimit counts only if Limited; see [Version.DeliveryLimit].
	DeliveryLimit int64
	Limited       bool
	// DelayedRetry is which returns a quorum queue puts off, from 4.3: "all", "failed" or "returned".
	DelayedRetry string
}

// Return is how held messages go back to their queue.
type Return string

// The ways to return messages.
const (
	ByClosing Return = "closing the channel"
	ByNack    Return = "basic.nack"
	ByReject  Return = "basic.reject"
)

// Method is how one queue is read and returned.
type Method struct {
	// Get means basic.get, not a consumer.
	Get    bool
	Return Return
	// Override says why the user's strategy is not followed, if it is not.
	Override string
}

// The broker merges each rejected message into those before it, in quadratic time.
const maxRejects = 2000

// Method picks a way that leaves the queue as it was, following the strategy
// where that is harmless. It reports false if there is none.
func (v Version) Method(q Queue, state QueueState, strategy config.RequeueStrategy) (Method, bool) {
	if q.Type != config.Quorum {
		return classicMethod(q, state, strategy), true
	}
	m := Method{Return: ByClosing}
	if q.Limited && v.nackIsFree() {
		m.Return = ByNack
	}
	switch {
	case strategy == config.RequeueGet:
		m.Override = "basic.get reorders a quorum queue"
	case strategy == config.RequeueReject, strategy == config.RequeueNack && m.Return != ByNack:
		m.Override = "it can reorder a quorum queue"
	case strategy == config.RequeueCancel && m.Return == ByNack:
		m.Override = "closing the channel would count towards the delivery limit"
	}
	// A second consumer would get nothing, and basic.get is refused.
	return m, !q.SingleActiveConsumer || state.Consumers == 0
}

func classicMethod(q Queue, state QueueState, strategy config.RequeueStrategy) Method {
	m := Method{
		// Losing its last consumer deletes an auto-delete queue.
		Get:    strategy == config.RequeueGet || q.AutoDelete || q.SingleActiveConsumer && state.Consumers > 0,
		Return: ByClosing,
	}
	switch {
	case strategy == config.RequeueCancel, strategy == "":
	case q.SingleActiveConsumer && !m.Get:
		m.Override = "it would hand the queue to a waiting consumer before the messages are back"
	case strategy != config.RequeueReject:
		m.Return = ByNack
	case state.Ready > maxRejects:
		m.Override = "rejecting so many messages one by one would stall the queue"
	default:
		m.Return = ByReject
	}
	return m
}

// ReturnIsDelayed reports whether the queue would treat a read's return as a
// retry: it then hides the messages for a while, and lets newer ones pass.
func (v Version) ReturnIsDelayed(q Queue) bool {
	if q.Type != config.Quorum || !v.nackIsFree() {
		return false
	}
	// A limited queue is nacked, and any other gets its messages back as failed.
	return q.DelayedRetry == "all" || q.DelayedRetry == "returned" && q.Limited || q.DelayedRetry == "failed" && !q.Limited
}

// ReturnCounts reports whether a finished read of the queue uses up one of
// each message's deliveries. One that is cut off always does.
func (v Version) ReturnCounts(q Queue) bool { return q.Limited && !v.nackIsFree() }
