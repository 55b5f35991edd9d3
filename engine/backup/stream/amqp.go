package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// A load balancer may lead to a node with a replica the next time.
	balancerAttempts = 10
	// A stream's file is full at this many chunks, if not at its size.
	chunksPerFile = 256_000
	// storedOverhead is more than a stream adds to a message.
	storedOverhead = 512
)

var (
	errUndelivered = reason.Undelivered.Because("some of the stream's offsets were not delivered over AMQP 0-9-1. They may be compressed sub-batches, " +
		"which that protocol leaves out, or only stored consumer offsets or what retention has just removed. Back up the stream over the stream protocol")
	errOverAMQP = errors.New("AMQP 0-9-1 cannot ask the leader for its last offset")
)

// amqpReader reads a stream's messages as the broker converts them to AMQP 0-9-1.
type amqpReader struct {
	queue         discover.Queue
	rec           *recorder
	end           *endFinder
	broker        *discover.Broker
	streamAddress string
	settings      capture.Settings

	// lastChecksum is of the last message that this run read, or 0.
	lastChecksum uint32
	// fileRoom is the least that still fits in the broker's file that is being read, of fileBytes.
	fileRoom, fileBytes int64
}

func (a *amqpReader) read(ctx context.Context, follow bool) error {
	return a.atReplica(ctx, func(conn *amqp091.Conn) error { return a.consume(ctx, conn, follow) })
}

// atReplica calls use with new connections, until one leads to a node that has the stream.
func (a *amqpReader) atReplica(ctx context.Context, use func(*amqp091.Conn) error) (err error) {
	for range balancerAttempts {
		// A followed stream keeps its connection, so none is taken from the pool.
		conn, dialErr := a.broker.Client.Dial(ctx, a.queue.Vhost)
		if dialErr != nil {
			return capture.AsOutage(dialErr)
		}
		err = use(conn)
		conn.Close()
		if !errors.Is(err, broker.ErrNoReplica) {
			break
		}
	}
	return err
}

func (a *amqpReader) consume(ctx context.Context, conn *amqp091.Conn, follow bool) error {
	rec := a.rec
	if rec.taken > 0 {
		// If an offset that has been read was written after it was read, this is a new stream.
		if rewritten, err := a.hasOffsetAfter(ctx, conn, time.UnixMilli(rec.storedBy)); err != nil || rewritten {
			return cmp.Or[error](err, errReplaced)
		}
	}
	end, count, err := a.measure(ctx, conn)
	through, empty, shorter := end, end < 0 && count == 0, end >= 0 && end < rec.next-1
	switch {
	case err != nil:
		return err
	case shorter && a.queue.IsReplicated():
		// If this is a new stream, the check above will show that on a later try.
		return fmt.Errorf("the stream's replica is %w: it ends before offset %d, which was read already", broker.ErrUnavailable, rec.next-1)
	case shorter, empty && rec.next > 0:
		return errReplaced
	case follow:
		through = amqp091.UntilStopped
	case end < 0:
		// The last chunk has messages, and delivered none.
		through = amqp091.UntilDrained
	}
	rec.meter.begin(count - rec.taken)
	if empty && !follow {
		rec.positioned = true
		return nil
	}
	if end >= 0 {
		if rec.oldest, err = conn.StreamStart(ctx, a.queue.Name); err != nil {
			return err
		}
	}

	// The last message is read again. If it is gone, retention removed what is missing.
	started := false
	err = conn.ReadStream(ctx, a.queue.Name, max(0, rec.next-1), through, a.settings.PrefetchCount, func(offset int64, m *message.Message) error {
		if !started {
			started = true
			rec.noteStart(offset)
			if a.queue.Rules.Trims() {
				rec.noteGap(offset)
			}
		}
		return a.take(offset, m, max(0, end-offset))
	})
	if err == nil && end < 0 {
		rec.markTruncated(errUndelivered)
	}
	return err
}

// hasOffsetAfter reports whether an offset that has been read was written after the given time.
func (a *amqpReader) hasOffsetAfter(ctx context.Context, conn *amqp091.Conn, since time.Time) (bool, error) {
	// The clocks of nodes differ a little, as do those of the machines that run the job.
	const skew = time.Second
	first, err := conn.FirstStoredWithin(ctx, a.queue.Name, time.Since(since)-skew)
	return err == nil && first >= 0 && first < a.rec.next, err
}

// measure returns the stream's last offset, or -1, and its rough count. Silence alone does not
// prove that a stream which was read from is now empty: a fresh count has to agree.
func (a *amqpReader) measure(ctx context.Context, conn *amqp091.Conn) (end, count int64, _ error) {
	freshAt := time.Now().Add(countLag)
	state, err := conn.Inspect(ctx, a.queue.Name)
	if err != nil {
		return 0, 0, err
	}
	if end, err = conn.StreamEnd(ctx, a.queue.Name); err != nil || end >= 0 || state.Ready > 0 || a.rec.next == 0 {
		return end, state.Ready, err
	}
	a.rec.task.FreeSlot()
	if err := wait.For(ctx, time.Until(freshAt)); err != nil {
		return 0, 0, err
	}
	if state, err = conn.Inspect(ctx, a.queue.Name); err == nil && state.Ready > 0 {
		end, err = conn.StreamEnd(ctx, a.queue.Name)
	}
	return end, state.Ready, err
}

func (a *amqpReader) take(offset int64, m *message.Message, lag int64) error {
	checksum := crc32.ChecksumIEEE(m.Body)
	switch skipped := offset - a.rec.next; {
	case skipped == -1 && a.lastChecksum != 0 && checksum != a.lastChecksum:
		return errReplaced
	case skipped < 0:
		return nil
	case skipped == 1 && a.fileRoom <= 0:
		// The broker takes one offset for itself whenever it starts a file.
		a.fileRoom = a.fileBytes
	case skipped > 0:
		a.rec.markTruncated(errUndelivered)
	}
	a.lastChecksum = checksum
	a.fileRoom -= int64(len(m.Body)+len(m.Properties)+len(m.Exchange)+len(m.RoutingKey)) + storedOverhead + a.fileBytes/chunksPerFile
	a.rec.meter.add(1, len(m.Body), lag)
	now := time.Now().UnixMilli()
	return a.rec.write(offset, now, capture.QueueMessage(m, now))
}

// readToEnd also marks the stream as truncated if the broker shows that it has more than AMQP 0-9-1 gives.
func (a *amqpReader) readToEnd(ctx context.Context, since time.Time) error {
	if err := a.end.readToCount(ctx, a, since, errOverAMQP); err != nil || a.rec.taken < max(1, a.settings.MinMessages) {
		return err
	}
	consumers, err := a.broker.Client.Management.NamedStreamConsumers(ctx, a.queue.Vhost, a.queue.Name)
	if len(consumers) > 0 {
		a.rec.markTruncated(reason.OffsetsUnread.Because("AMQP 0-9-1 cannot read the stored offsets of the stream's consumers %q. "+
			"Back up the stream over the stream protocol", consumers))
	}
	if err != nil || isOff(a.settings.StreamEnabled) {
		return err
	}
	if offered, err := a.broker.Catalog.HasStreamPlugin(ctx, a.queue.Vhost); err != nil {
		return fmt.Errorf("look for the stream plugin: %w", err)
	} else if offered {
		a.rec.markTruncated(reason.Converted.Because("the broker has the stream protocol, but %s could not be used. The stream's messages were converted to AMQP 0-9-1, "+
			"and its consumers' offsets were not read. Correct source.stream_port, or accept this with backup.stream_enabled: false", a.streamAddress))
	}
	return nil
}

func (a *amqpReader) hasReadPast(ctx context.Context, since time.Time) (passed bool, err error) {
	err = a.atReplica(ctx, func(conn *amqp091.Conn) (err error) {
		passed, err = a.hasOffsetAfter(ctx, conn, since)
		return err
	})
	return passed, err
}

// undelivered allows for the snapshot that begins each of the broker's files. A snapshot
// takes an offset, and is not delivered over AMQP 0-9-1.
func (a *amqpReader) undelivered() (snapshots int64) {
	if a.rec.oldest > 1 {
		snapshots++
	}
	if a.fileRoom <= 0 {
		snapshots++
	}
	return snapshots
}
