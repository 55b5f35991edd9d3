package hold

import "terraform-provider-rabbitmqbackup/engine/broker"

const (
	// minExtraMessages is how far past its first count even a short queue may be read.
	minExtraMessages = 10_000
	// Before 4.3 a quorum queue lets every third message be of normal priority, so
	// fewer messages do not show that no message of high priority is waiting.
	priorityCycle = 3
)

// progress is how far a read has come.
type progress struct {
	isQuorum bool
	// start is the queue before the read, so its consumers are the application's.
	start broker.QueueState
	// target is how many messages the read now expects.
	target int64

	taken, bytes, emptyGets int64
	lastTag                 uint64
	lastRedelivered         bool
	// asked is the sum of a quorum queue's windows, and returned how many messages from the first on had been returned before.
	asked, returned int64
	// sawPriority means that a message was taken which may have overtaken an older message.
	sawPriority bool
	// copies counts the rescuer's own messages among those taken.
	copies int64
	// stopped is why visit is no longer called.
	stopped error
}

func (p progress) answers() int64 { return p.taken + p.emptyGets }

// limit is how many messages a read takes at most. A count shows that a read is
// whole only if the queue delivers oldest first. A message of higher priority, or
// a message that a consumer has returned, takes the place of an older message, so
// such a queue is read until it has nothing ready.
func (p progress) limit() int64 {
	if p.sawPriority || p.start.Consumers > 0 || p.isQuorum && (p.lastRedelivered || p.taken < priorityCycle) {
		return p.start.Ready + max(p.start.Ready, minExtraMessages)
	}
	return p.start.Ready
}

// errAtLimit is the outcome of a read that stops with messages still ready.
// Without priorities, the read has long passed the oldest messages.
func (p progress) errAtLimit() error {
	if p.sawPriority {
		return ErrOvertaken
	}
	return nil
}
