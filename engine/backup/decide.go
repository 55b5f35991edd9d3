package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// errTooShallow means that min_messages leaves the queue out of the selection.
var errTooShallow = errors.New("fewer messages than min_messages")

// refusal is a queue left unread for its own good. It gives the cause and the remedy.
type refusal string

func (r refusal) Error() string { return string(r) }

const orForce = "or name the queue in backup.force_queues to accept the risk"

// A queue this shallow is read before its metrics would have arrived.
const shallowDepth = 100

// survey is what is known about a queue just before it is read.
type survey struct {
	queue   queue
	reader  broker.Queue
	version broker.Version
	state   broker.QueueState
	stats   management.QueueStats
	forced  bool
	// recorded is the ledger's entry, and wear that entry brought up to date.
	recorded, wear wear
}

// survey looks at a classic or quorum queue without taking a message.
func (s *source) survey(ctx context.Context, conn *broker.Conn, q queue) (v survey, err error) {
	v = survey{
		queue: q, reader: q.rules.Reader(conn.Version), version: conn.Version,
		forced: config.MatchAny(s.job.Backup.ForceQueues, q.Name),
	}
	if v.reader.Limited {
		if v.recorded, err = s.ledger.load(ctx, q); err != nil {
			return v, err
		}
	}
	if v.state, err = conn.Depth(ctx, q.Name); err != nil {
		return v, err
	}
	if v.state.Ready < s.job.Source.Queues.MinMessages {
		return v, errTooShallow
	}
	if v.state.Ready > shallowDepth || v.state.Consumers > 0 || v.recorded.Returns > 0 {
		v.stats, err = s.endpoint.Management.QueueStats(ctx, q.Vhost, q.Name)
		if err != nil && !management.IsNotFound(err) {
			return v, err
		}
	}
	v.wear = v.recorded.updated(v)
	return v, nil
}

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
	return v.starvationObjection()
}

// memoryCost estimates what the read adds to the broker's memory. A measured
// cost per message, from a read that ran over, raises the estimate.
func (v survey) memoryCost(measured int64) int64 {
	const assumedSize = 1 << 10
	return max(v.state.Ready*measured, v.reader.HoldCost(v.state.Ready, cmp.Or(v.stats.MeanSize(), assumedSize)))
}

// mayHideMessages reports whether an empty answer needs proof: a quorum queue
// with no leader gives the same one.
func (v survey) mayHideMessages() bool {
	return v.queue.Type == config.Quorum && v.state == broker.QueueState{}
}

// unseen is how many messages the application holds. The figure lags, and may
// still count an earlier backup's, so it must fit what is known now.
func (v survey) unseen() int64 {
	if v.state.Consumers > 0 || v.stats.Ready == v.state.Ready {
		return v.stats.Unacknowledged
	}
	return 0
}

// ruledOut gives the entry of a queue that is never read, whatever its state.
func ruledOut(q queue) (archive.Queue, bool) {
	switch {
	case q.Exclusive:
		return q.entry(archive.Skipped, "it is exclusive: only its own connection can read it, and it ends with that connection"), true
	case q.Type != config.Classic && q.Type != config.Quorum:
		return q.entry(archive.Unread, fmt.Sprintf("no safe way is known to read a queue of type %q; leave it out with %s.types", q.Type, selectionPath)), true
	default:
		return archive.Queue{}, false
	}
}

// shortfall gives the entry of a queue that err concerns alone. It reports
// false for an error that fails the whole job.
func shortfall(q queue, err error) (archive.Queue, bool) {
	if refused, ok := errors.AsType[refusal](err); ok {
		return q.entry(archive.Unread, string(refused)), true
	}
	switch {
	case errors.Is(err, errNoBroker):
		return archive.Queue{}, false
	case errors.Is(err, broker.ErrNotFound):
		return q.entry(archive.Skipped, "it was deleted during the backup"), true
	case errors.Is(err, broker.ErrDenied):
		return q.entry(archive.Unread, fmt.Sprintf("%v; the user needs read permission on the queue, or leave it out with %s.exclude", err, selectionPath)), true
	case errors.Is(err, broker.ErrUnavailable):
		return q.entry(archive.Unread, fmt.Sprintf("%v; bring its node back and take another backup", err)), true
	case errors.Is(err, broker.ErrAborted), errors.Is(err, broker.ErrExclusive):
		return q.entry(archive.Unread, fmt.Sprintf("the read was aborted, and is not tried again in this run: %v; "+
			"the broker's log has the cause, often a message published over AMQP 1.0 that it cannot convert, "+
			"which a client of that protocol must consume first", err)), true
	default:
		return archive.Queue{}, false
	}
}
