package backup

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// errTooShallow means that min_messages leaves the queue out of the selection.
var errTooShallow = errors.New("fewer messages than min_messages")

// refusal is a queue left unread for its own good. It gives the cause and the remedy.
type refusal string

func (r refusal) Error() string { return string(r) }

const orForce = "or name the queue in backup.force_queues to accept the risk"

// objection says why the queue must not be read, were it to have messages.
func (v survey) objection() error {
	if _, safe := v.version.Method(v.reader, v.state, ""); !safe {
		return refusal(broker.ErrNoSafeRead.Error() + "; back it up while the application is detached")
	}
	if v.forced {
		return nil
	}
	if err := v.deliveryObjection(); err != nil {
		return err
	}
	if v.version.ReturnIsDelayed(v.reader) {
		return refusal(fmt.Sprintf("its delayed-retry-type is %q, so a read would put every message off, and newer ones would pass; "+
			"use type \"failed\" with a delivery limit, %s", v.reader.DelayedRetry, orForce))
	}
	return cmp.Or(v.timeoutObjection(), v.starvationObjection())
}

// timeoutObjection finds a quorum queue whose read the broker would cut off, which rotates it.
func (v survey) timeoutObjection() error {
	millis, _ := v.queue.rules.Limit("consumer-timeout")
	longest := v.version.LongestHold(time.Duration(millis) * time.Millisecond)
	if v.queue.Type != config.Quorum || v.expectedHold() <= longest {
		return nil
	}
	return refusal(fmt.Sprintf("reading it could take %v, and the consumer timeout would cut that off after %v; raise its consumer-timeout, %s",
		v.expectedHold(), longest, orForce))
}

// ruledOut gives the entry of a queue that is never read, whatever its state.
func ruledOut(q queue) (archive.Queue, bool) {
	switch {
	case q.Exclusive:
		return q.entry(archive.Skipped, reason.Exclusive.Because("it is exclusive: only its own connection can read it, and it ends with that connection")), true
	case len(q.Name) > content.MaxText || strings.ContainsAny(q.Name, "\r\n"):
		return q.entry(archive.Unread, reason.UnusableName.Because("AMQP 0-9-1 cannot name a queue with a line break or more than %d bytes; "+
			"move its messages to another, or leave it out with %s.exclude", content.MaxText, selectionPath)), true
	case q.Type != config.Classic && q.Type != config.Quorum:
		return q.entry(archive.Unread, reason.UnknownType.Because("no safe way is known to read a queue of type %q; leave it out with %s.types", q.Type, selectionPath)), true
	default:
		return archive.Queue{}, false
	}
}

var deletedReason = reason.Deleted.Because("it was deleted during the backup")

// shortfall gives the entry of a queue that err concerns alone. It reports
// false for an error that fails the whole job.
func shortfall(q queue, err error) (archive.Queue, bool) {
	if refused, ok := errors.AsType[refusal](err); ok {
		return q.entry(archive.Unread, reason.Reason{Text: string(refused)}), true
	}
	if why, ok := errors.AsType[reason.Reason](err); ok {
		return q.entry(archive.Unread, why), true
	}
	switch {
	case errors.Is(err, errNoBroker):
		return archive.Queue{}, false
	case errors.Is(err, broker.ErrNotFound):
		return q.entry(archive.Skipped, deletedReason), true
	case errors.Is(err, broker.ErrDenied):
		return q.entry(archive.Unread, reason.Denied.Because("%v; the user needs read permission on the queue, or leave it out with %s.exclude", err, selectionPath)), true
	case errors.Is(err, broker.ErrUnavailable):
		return q.entry(archive.Unread, reason.Unavailable.Because("%v; take another backup once its node and vhost are up", err)), true
	case errors.Is(err, broker.ErrAborted), errors.Is(err, broker.ErrExclusive):
		return q.entry(archive.Unread, reason.Aborted.Because("the read was aborted, and is not tried again in this run: %v; "+
			"the broker's log has the cause, often a message published over AMQP 1.0 that it cannot convert, "+
			"which a client of that protocol must consume first", err)), true
	default:
		return archive.Queue{}, false
	}
}
