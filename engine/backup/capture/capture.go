// Package capture has what a backup and its sources share: the task that a source
// is given, the record that it returns, and what its errors mean for the backup.
package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Task is one queue for a source to capture.
type Task struct {
	Queue discover.Queue
	Draft *archive.Draft
	// Earlier has the segments that are stored already. A source that can, continues after them.
	Earlier manifest.Queue
	// OnProgress is called after each stored segment, by a source that can continue from that entry.
	OnProgress func(ctx context.Context, entry manifest.Queue) error
	// FreeSlot lets the next queue be read, while this one only uploads or waits. FreeVhost says
	// that this queue's messages will not be held again. A source may call each any number of times.
	FreeSlot, FreeVhost func()
}

// Record is a captured queue. A checkpoint stores it as JSON.
type Record struct {
	manifest.Queue

	// Account is set while the queue's totals have yet to be reconciled.
	Account *Account `json:"account,omitempty"`
}

// Counts are what a dry run learns of a queue. A count that the broker does not give is nil.
type Counts struct {
	Messages, Unacknowledged *int64
	// UnchangedSince is the backup that read the queue, if the queue needs no read.
	UnchangedSince string
	// Base is the backup from which an incremental job would take Reused of a stream's messages.
	Base   string
	Reused int64
	// Protocol is how a classic or quorum queue would be read, and Shortfall why its copy would be partial all the same.
	Protocol  manifest.Protocol
	Shortfall reason.Reason
}

// Settings are the parts of a job that say how to read.
type Settings struct {
	config.Backup

	MinMessages int64
	// Shards is the size of the job's set of shards, and 1 for a job that takes all its queues.
	Shards int
	// OutageTimeout is how long a broker or a queue may take to come back.
	OutageTimeout time.Duration
}

// ReportStored tells the front end of a stored segment.
func ReportStored(q discover.Queue, stored manifest.Segment) {
	q.Events.Emit(event.Event{Kind: event.SegmentStored, Messages: stored.RecordCount, Bytes: stored.SizeBytes})
}

// ReportFinished tells the front end that the queue's entry is in the backup.
func ReportFinished(q discover.Queue, entry manifest.Queue) {
	finished := event.Event{Kind: event.QueueFinished}
	if entry.Status.FallsShort() {
		finished.Text = entry.Reason
		q.Events.Log().Info("the queue was not captured completely", "reason", entry.Reason)
	}
	q.Events.Emit(finished)
}

// QueueMessage returns a message that the broker delivered, as a backup stores it.
func QueueMessage(m *message.Message, capturedAt int64) *message.Message {
	return &message.Message{
		Kind: m.Kind, CapturedAt: capturedAt,
		Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body,
	}
}

const (
	// OutagePoll and maxOutagePoll are the first and the longest interval between two tries during an outage.
	OutagePoll    = 500 * time.Millisecond
	maxOutagePoll = 5 * time.Second
	// NoTimeout is for a wait that only its context or its own check ends.
	NoTimeout = time.Duration(math.MaxInt64)
)

var (
	// ErrTooFewMessages means that min_messages leaves the queue out of the selection.
	ErrTooFewMessages = errors.New("the queue has fewer messages than min_messages")
	// ErrBrokerLost fails the job. A rerun resumes it.
	ErrBrokerLost = errors.New("lost the connection to the broker")
	// ErrDeleted is the reason for a queue that is gone, and of which nothing was read.
	ErrDeleted = reason.Deleted.Because("the queue was deleted during the backup, before its messages were stored. " +
		"If they are needed, restore the queue from an earlier backup")
)

// IsTransient reports whether err is of a kind that a restart or a failover causes.
func IsTransient(err error) bool {
	return errors.Is(err, broker.ErrConnectionLost) || errors.Is(err, broker.ErrUnavailable) || errors.Is(err, management.ErrUnreachable)
}

// Retry calls try through an outage, ever less often, and returns its last error. It stops when
// retries declines that error, ctx ends, or the outage has lasted for the timeout. A try that
// gained something shows that the last outage ended, so the next outage has the whole timeout.
func Retry(ctx context.Context, log *slog.Logger, timeout time.Duration, retries func(error) bool, try func() (gained bool, err error)) error {
	level := slog.LevelInfo
	if timeout == NoTimeout {
		level = slog.LevelWarn // No error will ever report this outage.
	}
	var began time.Time
	for poll := OutagePoll; ; poll = min(2*poll, maxOutagePoll) {
		gained, err := try()
		if gained || began.IsZero() {
			began, poll = time.Now(), OutagePoll
		}
		if err == nil || ctx.Err() != nil || !retries(err) || time.Since(began) >= timeout {
			return err
		}
		log.Log(ctx, level, "the source is out of reach; trying again", "cause", err)
		if wait.For(ctx, poll) != nil {
			return err
		}
	}
}

// BrokerLost fails the job after an outage of the whole broker.
func BrokerLost(cause error) error {
	return fmt.Errorf("%w: %w. When the broker is back, run the job again to resume", ErrBrokerLost, cause)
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
	const deniedRemedy = "Give the user read permission on the queue, or leave the queue out with source.queues.exclude_in_vhost"
	status := manifest.Unread
	why, isReason := errors.AsType[reason.Reason](err)
	switch {
	case why.Code == reason.Exclusive:
		status = manifest.Skipped
	case why.Code == reason.BrokerMemory:
		why.Text += ". To move the messages off the broker instead, name the queue in backup.drain, which works at any depth"
	case isReason:
	case errors.Is(err, ErrBrokerLost):
		return manifest.Queue{}, false
	case errors.Is(err, broker.ErrNotFound):
		status, why = manifest.Skipped, ErrDeleted
	case errors.Is(err, broker.ErrVhostDenied):
		// The broker's words differ by protocol, and lists give a cause once only if its text is the same.
		why = reason.Denied.Because("the user of source.amqp_url has no permissions on the vhost. Grant them with rabbitmqctl set_permissions "+
			"or in the token's scopes, or leave the vhost's queues out by adding %q to source.queues.exclude_in_vhost", q.Vhost+"/*")
	case errors.Is(err, brokerstream.ErrNoPermission):
		why = reason.Denied.Because("%v. %s", brokerstream.ErrNoPermission, deniedRemedy)
	case errors.Is(err, broker.ErrDenied):
		why = reason.Denied.Because("%v. %s", err, deniedRemedy)
	case errors.Is(err, broker.ErrUnavailable):
		why = reason.Unavailable.Because("%v. Back up the queue again once its node and vhost are up", err)
	case errors.Is(err, broker.ErrAborted), errors.Is(err, broker.ErrExclusive):
		why = reason.Aborted.Because("the broker aborted the read, and this run does not try again: %v. Look for the cause in the broker's log", err)
	default:
		return manifest.Queue{}, false
	}
	return q.NewEntry(status, why), true
}
