package backup

import (
	"errors"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// errTooShallow means that min_messages leaves the queue out of the selection.
var errTooShallow = errors.New("fewer messages than min_messages")

// ruledOut gives the entry of a queue that is never read, whatever its state.
func ruledOut(q queue) (manifest.Queue, bool) {
	switch {
	case q.Exclusive:
		return q.entry(manifest.Skipped, reason.Exclusive.Because("it is exclusive: only its own connection can read it, and it ends with that connection")), true
	case len(q.Name) > content.MaxText || strings.ContainsAny(q.Name, "\r\n"):
		return q.entry(manifest.Unread, reason.UnusableName.Because("AMQP 0-9-1 cannot name a queue with a line break or more than %d bytes; "+
			"move its messages to another, or leave it out with %s.exclude", content.MaxText, selectionPath)), true
	case q.Type != config.Classic && q.Type != config.Quorum:
		return q.entry(manifest.Unread, reason.UnknownType.Because("no safe way is known to read a queue of type %q; leave it out with %s.types", q.Type, selectionPath)), true
	default:
		return manifest.Queue{}, false
	}
}

var errDeletedUnread = reason.Deleted.Because("it was deleted during the backup")

// shortfall gives the entry of a queue that err concerns alone. It reports
// false for an error that fails the whole job.
func shortfall(q queue, err error) (manifest.Queue, bool) {
	if why, ok := errors.AsType[reason.Reason](err); ok {
		return q.entry(manifest.Unread, why), true
	}
	switch {
	case errors.Is(err, errNoBroker):
		return manifest.Queue{}, false
	case errors.Is(err, errOverEstimate):
		return q.entry(manifest.Unread, reason.BrokerMemory.Because("%v; raise vm_memory_high_watermark or backup.max_held_bytes, "+
			"or name the queue in backup.force_queues to accept the risk", err)), true
	case errors.Is(err, broker.ErrNotFound):
		return q.entry(manifest.Skipped, errDeletedUnread), true
	case errors.Is(err, broker.ErrDenied):
		return q.entry(manifest.Unread, reason.Denied.Because("%v; the user needs read permission on the queue, or leave it out with %s.exclude", err, selectionPath)), true
	case errors.Is(err, broker.ErrUnavailable):
		return q.entry(manifest.Unread, reason.Unavailable.Because("%v; take another backup once its node and vhost are up", err)), true
	case errors.Is(err, broker.ErrAborted), errors.Is(err, broker.ErrExclusive):
		return q.entry(manifest.Unread, reason.Aborted.Because("the read was aborted, and is not tried again in this run: %v; the broker's log has the cause", err)), true
	default:
		return manifest.Queue{}, false
	}
}
