package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// Each search for a replica has already dialled many times.
	maxReplicaSearches = 3
	// lastReadTimeout is within the time that supervisors leave before they kill a process.
	lastReadTimeout = 20 * time.Second
)

var errStoppedEarly = reason.StoppedEarly.Because("the backup was stopped before it had caught up with the stream. Take another backup for the newer messages")

func noReplica(cause error) error {
	return reason.NoReplica.Because("%v. To reach the stream, point amqp_url at a node that has a replica, or at a load balancer over all nodes", cause)
}

// protocolReader gives a stream's messages to a recorder, over one protocol.
type protocolReader interface {
	// read takes what one replica has now. With follow, it goes on until ctx ends.
	read(ctx context.Context, follow bool) error
	// readToEnd reads until the backup is shown to have all that was confirmed before since.
	readToEnd(ctx context.Context, since time.Time) error
	// hasReadPast reports whether the backup has an offset that was written after since, by the broker's clock.
	hasReadPast(ctx context.Context, since time.Time) (bool, error)
	// undelivered is how many offsets just outside what was read may hold no message.
	undelivered() int64
}

// Reader reads one stream into a backup, through restarts and failovers.
type Reader struct {
	queue      discover.Queue
	rec        *recorder
	broker     *discover.Broker
	protocols  *protocolChoice
	settings   capture.Settings
	overStream *chunkReader
	overAMQP   *amqpReader
}

// Entry returns the stream's entry with the segments stored so far. It may be called during Follow.
func (r *Reader) Entry() manifest.Queue { return r.rec.snapshot() }

// Follow reads until ctx ends or the stream does, and then stores what it has read.
// It holds one of the slots while it catches up, and calls onCaughtUp when it has.
func (r *Reader) Follow(ctx context.Context, slots *semaphore.Weighted, onCaughtUp func()) (manifest.Queue, error) {
	storing := context.WithoutCancel(ctx)
	reading, stop := r.rec.start(ctx, storing)
	defer stop()

	err := r.catchUp(reading, func() error {
		// A stream that is down frees its slot between tries.
		if err := slots.Acquire(reading, 1); err != nil {
			return err
		}
		defer slots.Release(1)
		return r.withProtocol(reading, func(p protocolReader) error { return p.read(reading, false) })
	})
	switch {
	case err == nil:
		onCaughtUp()
		follow := func(p protocolReader) error { return p.read(reading, true) }
		if err = r.retry(reading, func() error { return r.withProtocol(reading, follow) }); wait.EndedBy(ctx, err) {
			err = r.readLast(storing)
		}
	case wait.EndedBy(ctx, err):
		err = errStoppedEarly
	}
	return r.rec.finish(reading, err)
}

// readLast takes what the stream had when the job was stopped. The reader may be
// behind, or in an outage, so only this shows that the backup is complete.
func (r *Reader) readLast(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lastReadTimeout, errStoppedEarly)
	defer cancel()
	err := r.withProtocol(ctx, func(p protocolReader) error { return p.readToEnd(ctx, time.Now()) })
	if r.isTransient(err) {
		return reason.StoppedEarly.Because("the backup was stopped before it had caught up with the stream, which was out of reach: %v. "+
			"When the stream is back, take another backup", err)
	}
	return err
}

// catchUp repeats read until it succeeds. It applies min_messages, because only reading a stream gives its exact count.
func (r *Reader) catchUp(ctx context.Context, read func() error) error {
	err := r.retry(ctx, read)
	if err == nil && r.rec.taken < r.settings.MinMessages && r.Entry().Status == manifest.Captured {
		return capture.ErrTooFewMessages
	}
	return err
}

// withProtocol keeps the protocol that the stream was begun with. A new stream gets the job's.
func (r *Reader) withProtocol(ctx context.Context, use func(protocolReader) error) (err error) {
	protocol := r.Entry().Protocol
	if protocol == "" {
		if protocol, err = r.protocols.choose(ctx, r.overStream.client, r.queue.Vhost); err != nil {
			return err
		}
		r.rec.update(func(entry *manifest.Queue) { entry.Protocol = protocol })
		if protocol == manifest.OverAMQP && r.overStream.finder != nil {
			r.queue.Events.Log().Warn(fullCopyMessage, "reason", "backup.incremental needs the stream protocol, whose chunk times show that a stream is the same")
		}
	}
	if protocol == manifest.OverAMQP {
		return use(r.overAMQP)
	}
	return use(r.overStream)
}

// retry calls read again through restarts and failovers. A continuous backup has no timeout.
func (r *Reader) retry(ctx context.Context, read func() error) error {
	timeout, searches := capture.NoTimeout, 0
	if r.settings.StopAtCurrentDepth {
		timeout = r.settings.OutageTimeout
	}
	retries := func(err error) bool {
		if r.isTransient(err) {
			return true
		}
		searches++
		return errors.Is(err, broker.ErrNoReplica) && searches < maxReplicaSearches
	}
	err := capture.Retry(ctx, r.queue.Events.Log(), timeout, retries, func() (bool, error) {
		before := r.rec.next
		err := read()
		if r.rec.next > before {
			searches = 0
		}
		// The stream protocol gives the same answer for a denied vhost and a deleted vhost.
		if errors.Is(err, broker.ErrDenied) && errors.Is(r.broker.ProbeVhost(ctx, r.queue.Vhost), broker.ErrNotFound) {
			err = broker.ErrNotFound
		}
		return r.rec.next > before, err
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case r.isTransient(err):
		return r.explainOutage(ctx, err)
	case errors.Is(err, broker.ErrNoReplica):
		return noReplica(err)
	default:
		return err
	}
}

// isTransient reports whether waiting may cure err. For a stream that has been
// followed, that includes a refused login: a login backend or a vhost may be down.
func (r *Reader) isTransient(err error) bool {
	switch {
	case errors.Is(err, broker.ErrNoReplica), errors.Is(err, broker.ErrDenied):
		return !r.settings.StopAtCurrentDepth && r.rec.positioned
	case errors.Is(err, brokerstream.ErrOtherCluster):
		return true // The port was this cluster's when it was chosen.
	default:
		return capture.IsTransient(err)
	}
}

// explainOutage tells a stream that is down from a broker that is down.
func (r *Reader) explainOutage(ctx context.Context, cause error) error {
	switch {
	case r.broker.ProbeVhost(ctx, r.queue.Vhost) != nil:
		return capture.BrokerLost(cause)
	case errors.Is(cause, broker.ErrUnavailable):
		return cause
	default:
		return fmt.Errorf("%w at offset %d, although its AMQP port answers: %w. Run the job again to resume. "+
			"If it stops at the same offset, look for the cause in the broker's log", capture.ErrBrokerLost, r.rec.next, cause)
	}
}
