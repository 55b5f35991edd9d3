package capture

import (
	"errors"
	"fmt"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// The first and the longest interval between two tries during an outage.
const (
	OutagePoll    = 500 * time.Millisecond
	MaxOutagePoll = 5 * time.Second
)

// NoTimeout is for a [wait.Until] whose check decides when to give up.
const NoTimeout = time.Duration(math.MaxInt64)

var (
	// ErrTooFewMessages means that min_messages leaves the queue out of the selection.
	ErrTooFewMessages = errors.New("the queue has fewer messages than min_messages")
	// ErrBrokerLost fails the job. A rerun resumes it.
	ErrBrokerLost = errors.New("lost the connection to the broker")
	// ErrDeleted is the reason for a queue that is gone, and of which nothing was read.
	ErrDeleted = reason.Deleted.Because("the queue was deleted during the backup")
)

// IsTransient reports whether err is of a kind that a restart or a failover causes.
func IsTransient(err error) bool {
	return errors.Is(err, broker.ErrConnectionLost) || errors.Is(err, broker.ErrUnavailable) || errors.Is(err, management.ErrUnreachable)
}

// AsOutage keeps a vhost that is still starting from looking like an aborted read.
func AsOutage(dialErr error) error {
	if errors.Is(dialErr, broker.ErrAborted) {
		return fmt.Errorf("the vhost is %w: %v", broker.ErrUnavailable, dialErr) //nolint:errorlint // Its class is what is being replaced.
	}
	return dialErr
}

// Shortfall returns the entry of a queue that err kept from being read. It reports
// false for nil, and for an error that fails the whole job.
func Shortfall(q discover.Queue, err error) (manifest.Queue, bool) {
	status := manifest.Unread
	why, isReason := errors.AsType[reason.Reason](err)
	switch {
	case why.Code == reason.Exclusive:
		status = manifest.Skipped
	case isReason:
	case errors.Is(err, ErrBrokerLost):
		return manifest.Queue{}, false
	case errors.Is(err, broker.ErrNotFound):
		status, why = manifest.Skipped, ErrDeleted
	case errors.Is(err, broker.ErrDenied):
		why = reason.Denied.Because("%v. Give the user read permission on the queue, or leave the queue out with source.queues.exclude", err)
	case errors.Is(err, broker.ErrUnavailable):
		why = reason.Unavailable.Because("%v. Back up the queue again once its node and vhost are up", err)
	case errors.Is(err, broker.ErrAborted), errors.Is(err, broker.ErrExclusive):
		why = reason.Aborted.Because("the broker aborted the read, and this run does not try again: %v. Look for the cause in the broker's log", err)
	default:
		return manifest.Queue{}, false
	}
	return q.NewEntry(status, why), true
}
