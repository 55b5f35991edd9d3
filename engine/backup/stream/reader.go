package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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

var errStoppedEarly = reason.StoppedEarly.Because("the backup was stopped before it had caught up with the stream")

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
		return r.read(reading, false)
	})
	switch {
	case err == nil:
		onCaughtUp()
		if err = r.retry(reading, func() error { return r.read(reading, true) }); wait.EndedBy(ctx, err) {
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
	err := r.readToEnd(ctx, time.Now())
	if r.isTransient(err) {
		return reason.StoppedEarly.Because("%v, which was out of reach: %v. When the stream is back, take another backup", errStoppedEarly, err)
	}
	return err
}

// catchUp repeats read until it succeeds. It applies min_messages, because only reading a stream gives its count.
func (r *Reader) catchUp(ctx context.Context, read func() error) error {
	err := r.retry(ctx, read)
	if err == nil && r.rec.taken < r.settings.MinMessages && r.Entry().Status == manifest.Captured {
		return capture.ErrTooFewMessages
	}
	return err
}

func (r *Reader) read(ctx context.Context, follow bool) error {
	reader, err := r.chooseProtocol(ctx)
	if err != nil {
		return err
	}
	return reader.read(ctx, follow)
}

func (r *Reader) readToEnd(ctx context.Context, since time.Time) error {
	reader, err := r.chooseProtocol(ctx)
	if err != nil {
		return err
	}
	return reader.readToEnd(ctx, since)
}

// chooseProtocol keeps the protocol that the stream was begun with. A new stream gets the job's.
func (r *Reader) chooseProtocol(ctx context.Context) (_ protocolReader, err error) {
	protocol := r.Entry().Protocol
	if protocol == "" {
		protocol, err = r.protocols.choose(ctx, r.overStream.client, r.queue.Vhost)
		r.rec.update(func(entry *manifest.Queue) { entry.Protocol = protocol })
	}
	if protocol == manifest.OverAMQP {
		return r.overAMQP, err
	}
	return r.overStream, err
}

// retry calls read again through restarts and failovers, ever less often. A read
// that gains an offset starts the timeout again. A continuous backup has no timeout.
func (r *Reader) retry(ctx context.Context, read func() error) error {
	continuous, level := !r.settings.StopAtCurrentDepth, slog.LevelInfo
	if continuous {
		level = slog.LevelWarn
	}
	outageStart, poll, searches := time.Now(), capture.OutagePoll, 0
	for {
		before := r.rec.next
		err := read()
		if r.rec.next > before {
			outageStart, poll, searches = time.Now(), capture.OutagePoll, 0
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, broker.ErrDenied) && errors.Is(r.broker.ProbeVhost(ctx, r.queue.Vhost), broker.ErrNotFound):
			// The stream protocol gives the same answer for a denied vhost and a deleted vhost.
			return broker.ErrNotFound
		case r.isTransient(err):
			if !continuous && time.Since(outageStart) > r.settings.OutageTimeout {
				return r.explainOutage(ctx, err)
			}
		case !errors.Is(err, broker.ErrNoReplica):
			return err
		case searches+1 >= maxReplicaSearches:
			return noReplica(err)
		default:
			searches++
		}
		r.queue.Events.Log().Log(ctx, level, "the stream is out of reach; trying again", "offset", r.rec.next, "cause", err)
		if err := wait.For(ctx, poll); err != nil {
			return err
		}
		poll = min(2*poll, capture.MaxOutagePoll)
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
		return fmt.Errorf("%w: %w. When the broker is back, run the job again to resume", capture.ErrBrokerLost, cause)
	case errors.Is(cause, broker.ErrUnavailable):
		return cause
	default:
		return fmt.Errorf("%w at offset %d, although its AMQP port answers: %w. Run the job again to resume. "+
			"If it stops at the same offset, look for the cause in the broker's log", capture.ErrBrokerLost, r.rec.next, cause)
	}
}
