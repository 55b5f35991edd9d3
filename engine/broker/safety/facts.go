// Package safety decides whether a queue can be read without harm, and how. It
// does no I/O, so a backup, its dry run and a restore's read-back decide alike.
package safety

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// Facts are what is known of a classic or quorum queue just before it is read.
type Facts struct {
	// Version is the release of the node that we are connected to.
	Version broker.Version
	// MachineVersion is the version of the state machine that a quorum queue runs, or 0 if it is unknown.
	MachineVersion int
	Queue          Queue
	State          broker.QueueState

	// MeanSize is the expected size of a body, or 0 if it is unknown.
	MeanSize int64
	// PublishRate is in messages a second.
	PublishRate float64
	// Usage is how much of the delivery limit earlier reads have used.
	Usage Usage

	// NoLock is why other readers cannot be kept out of the vhost, if they cannot.
	NoLock error
	// NoRescue is why a message on its last delivery could not be published back, if it could not.
	NoRescue error
	// Alarm means that the broker takes no messages for now.
	Alarm bool
	// Headroom is the broker's spare memory, and SpoolRoom the spool's free bytes. Nil is no limit.
	Headroom  *Headroom
	SpoolRoom *int64

	Strategy config.RequeueStrategy
	// AMQP10 means that the queue should be read over AMQP 1.0, if that is safe.
	AMQP10 bool
	// Forced means that the user accepts harm to the queue and the broker.
	Forced bool
}

// Queue is a queue with the arguments and policies in force on it.
type Queue struct {
	broker.Queue

	Vhost      string
	AutoDelete bool
	// Prioritized means a classic queue with x-max-priority.
	Prioritized bool
	// LimitSource is what sets the delivery limit, and LimitDoubt why that cannot be told, if it cannot.
	LimitSource LimitSource
	LimitDoubt  string
	// DeadLetters means that it has a dead-letter exchange. With KeepsDeadLetters it
	// keeps each such message, out of any reader's reach, until the target has confirmed it.
	DeadLetters, KeepsDeadLetters bool
	// DelayedRetry is which returns a quorum queue delays, from 4.3: "all", "failed" or "returned".
	DelayedRetry string
	// ConsumerTimeout is 0 if the queue has none of its own.
	ConsumerTimeout time.Duration
	// TTL is in milliseconds. The lengths are those at which the queue drops its oldest messages. Nil is none.
	TTL, MaxLength, MaxLengthBytes *int64
}

// LimitSource is where a delivery limit is set, and so where it can be changed.
type LimitSource struct {
	Argument bool
	// OperatorPolicy names the operator policy that sets a limit, if any.
	OperatorPolicy string
	// Policy is the ordinary policy in force, whether or not it sets a limit.
	Policy Policy
}

// Policy is as much of a policy as it takes to outrank it. The zero value is none.
type Policy struct {
	Name       string
	Priority   int64
	Definition map[string]any
}

// FreeNackMachine is the state machine of 4.3. It has delayed messages, and
// basic.nack leaves its delivery counts alone.
const FreeNackMachine = 8

// NeedsMachineVersion reports whether knowing it could change the verdict.
func (f Facts) NeedsMachineVersion() bool {
	return f.Queue.Type == config.Quorum && (f.Version.AtLeast(4, 3) || f.Queue.DelayedRetry != "")
}

// MayDelay reports whether the queue may run a state machine that delays messages.
func (f Facts) MayDelay() bool {
	if f.MachineVersion == 0 {
		return f.Queue.Type == config.Quorum && f.Version.AtLeast(4, 3)
	}
	return f.MachineVersion >= FreeNackMachine
}

// ReturnCounts reports whether a finished read uses up one of each message's
// deliveries. A read that is cut off always does.
func (f Facts) ReturnCounts() bool { return f.Queue.Limited && !f.returnIsFree() }

// returnIsFree is false on a queue with no limit: the broker counts its returns
// all the same, and a limit that is set later applies to them.
func (f Facts) returnIsFree() bool { return f.returnsByNack() && f.MachineVersion == FreeNackMachine }

// returnsByNack does not depend on the state machine: on an older machine a nack costs
// what closing does, and keeps a limited queue's order as well.
func (f Facts) returnsByNack() bool {
	return f.Queue.Limited && f.Version.AtLeast(4, 3) && !f.Version.NewerThanTested()
}
