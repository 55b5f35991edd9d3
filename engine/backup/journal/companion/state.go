// Package companion keeps, for each journaled queue, a quorum queue with the same
// bindings, from which the journal reads. The application must not be able to tell
// that a companion is there, so a queue is refused wherever that cannot be ensured.
//
// Facts are read from the broker, decide turns them into changes without I/O, and
// the changes are applied or, in a dry run, shown.
package companion

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// State is how one queue is journaled.
type State struct {
	// Queue is the application's queue. If it is gone, only Vhost and Name are set.
	Queue management.Queue
	// Companion is "" if there is none. A refused or retired queue may still have one, with messages to store.
	Companion string
	// Refusal says why the queue is not journaled now. Its companion then has no bindings.
	Refusal reason.Reason
	// Retired means that the queue is gone or no longer named. Its companion has no bindings, and is deleted once it is empty.
	Retired bool

	// CreatedAt is when the companion was declared, and BoundAt since when it has had all
	// the queue's bindings. The broker keeps both, so that a job which is killed misses no gap.
	CreatedAt, BoundAt time.Time
	// Created and Rebound mean that this call moved CreatedAt and BoundAt.
	Created, Rebound bool
	// CheckedAt is when the queue was last seen to have no binding that its companion lacks.
	CheckedAt time.Time

	// The companion drops its oldest messages at either of these limits.
	MaxBytes, MaxLength int64
	// Bypass names a route into the queue that neither a binding nor a publish counter sees.
	Bypass   reason.Reason
	Warnings []string
}

// Journaled reports whether the companion gets what the queue's bindings route.
func (s State) Journaled() bool { return s.Refusal.Code == "" && !s.Retired }
