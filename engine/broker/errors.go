package broker

import (
	"errors"
	"fmt"
)

// What can go wrong with a call, for errors.Is.
var (
	// ErrNotFound means that the queue, exchange or vhost does not exist.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable means that the queue exists, but its node or leader is down.
	ErrUnavailable = errors.New("unavailable")
	// ErrNoReplica means that a stream runs on no node that could be reached.
	ErrNoReplica = errors.New("could not reach a replica of the stream")
	// ErrDenied means wrong credentials or a missing permission.
	ErrDenied = errors.New("access refused")
	// ErrVhostDenied is the ErrDenied of a user who has no permissions on the vhost at all.
	ErrVhostDenied = fmt.Errorf("%w to the vhost", ErrDenied)
	// ErrExclusive means that another connection or consumer has the queue to itself.
	ErrExclusive = errors.New("in exclusive use")
	// ErrConnectionLost means that the network failed or the node went away.
	ErrConnectionLost = errors.New("connection lost")
	// ErrHeldTooLong means that the broker's consumer timeout took the messages back.
	ErrHeldTooLong = errors.New("held for too long")
	// ErrAborted means that the broker ended the work for any other reason.
	ErrAborted = errors.New("aborted by the broker")
)

// Why a published message was not stored, for errors.Is.
var (
	ErrUnroutable = errors.New("no queue took the message")
	ErrRejected   = errors.New("the broker refused a message")
)
