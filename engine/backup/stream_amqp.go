package backup

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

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

var errUndelivered = reason.Undelivered.Because("some of its offsets were not delivered over AMQP 0-9-1, which cannot tell stored consumer offsets, " +
	"or what retention has just removed, from the compressed sub-batches that it leaves out; back it up over the stream protocol")

// readOverAMQP reads a stream's messages as the broker converts them.
func (c *streamCapture) readOverAMQP(ctx context.Context, follow bool) error {
	return c.atReplica(ctx, func(conn *amqp091.Conn) error { return c.consume(ctx, conn, follow) })
}

// atReplica calls use with new connections, until one is to a node that has the stream.
func (c *streamCapture) atReplica(ctx context.Context, use func(*amqp091.Conn) error) (err error) {
	for range balancerAttempts {
		// A followed stream keeps its connection, so none is taken from the pool.
		conn, dialErr := c.endpoint.Dial(ctx, c.queue.Vhost)
		if dialErr != nil {
			return asOutage(dialErr)
		}
		err = use(conn)
		conn.Close()
		if !errors.Is(err, broker.ErrNoReplica) {
			break
		}
	}
	return err
}

func (c *streamCapture) consume(ctx context.Context, conn *amqp091.Conn, follow bool) error {
	if err := c.checkSameStream(ctx, conn); err != nil {
		return err
	}
	end, count, err := c.measure(ctx, conn)
	through, empty, shorter := end, end < 0 && count == 0, end >= 0 && end < c.next-1
	switch {
	case err != nil:
		return err
	case shorter && c.queue.isReplicated():
		// If it is a new stream, checkSameStream will tell.
		return fmt.Errorf("its replica is %w: it ends before offset %d, which was read already", broker.ErrUnavailable, c.next-1)
	case shorter, empty && c.next > 0:
		return errReplaced
	case follow:
		through = amqp091.UntilStopped
	case end < 0:
		// The last chunk has messages, and gave none.
		through = amqp091.UntilDrained
	}
	c.meter.begin(count - c.taken)
	if empty && !follow {
		c.positioned = true
		return nil
	}

	if end >= 0 {
		if c.oldest, err = conn.StreamStart(ctx, c.queue.Name); err != nil {
			return err
		}
	}

	// The last message is read again: if it is gone, what is missing is retention's doing.
	started := false
	err = conn.ReadStream(ctx, c.queue.Name, max(0, c.next-1), through, c.job.Backup.PrefetchCount, func(offset int64, m *message.Message) error {
		if !started {
			started = true
			c.noteStart(offset)
			if c.queue.rules.Trims() {
				c.noteGap(offset)
			}
		}
		return c.takeMessage(offset, m, max(0, end-offset))
	})
	if err == nil && end < 0 {
		c.fallShort(errUndelivered)
	}
	return err
}

// checkSameStream fails if an offset that has been read was written since.
func (c *streamCapture) checkSameStream(ctx context.Context, conn *amqp091.Conn) error {
	// The clocks of nodes differ a little, as do those of the machines that run the job.
	const skew = time.Second
	if c.taken == 0 {
		return nil
	}
	first, err := conn.FirstStoredWithin(ctx, c.queue.Name, time.Since(time.UnixMilli(c.storedBy))-skew)
	if err == nil && first >= 0 && first < c.next {
		return errReplaced
	}
	return err
}

// measure returns the stream's last offset, or -1, and its rough count. Silence
// alone does not make a stream new that was read from: the count has to agree, once that is fresh.
func (c *streamCapture) measure(ctx context.Context, conn *amqp091.Conn) (end, count int64, _ error) {
	freshAt := time.Now().Add(streamCountLag)
	state, err := conn.Inspect(ctx, c.queue.Name)
	if err != nil {
		return 0, 0, err
	}
	if end, err = conn.StreamEnd(ctx, c.queue.Name); err != nil || end >= 0 || state.Ready > 0 || c.next == 0 {
		return end, state.Ready, err
	}
	c.endTurn()
	if err := wait.For(ctx, time.Until(freshAt)); err != nil {
		return 0, 0, err
	}
	if state, err = conn.Inspect(ctx, c.queue.Name); err == nil && state.Ready > 0 {
		end, err = conn.StreamEnd(ctx, c.queue.Name)
	}
	return end, state.Ready, err
}

func (c *streamCapture) takeMessage(offset int64, m *message.Message, lag int64) error {
	checksum := crc32.ChecksumIEEE(m.Body)
	switch skipped := offset - c.next; {
	case skipped == -1 && c.lastChecksum != 0 && checksum != c.lastChecksum:
		return errReplaced
	case skipped < 0:
		return nil
	case skipped == 1 && c.fileRoom <= 0:
		// The broker takes one offset for itself whenever it starts a file.
		c.fileRoom = c.fileBytes
	case skipped > 0:
		c.fallShort(errUndelivered)
	}
	c.lastChecksum = checksum
	c.fileRoom -= int64(len(m.Body)+len(m.Properties)+len(m.Exchange)+len(m.RoutingKey)) + storedOverhead + c.fileBytes/chunksPerFile
	c.next, c.positioned, c.storedBy, c.taken = offset+1, true, time.Now().UnixMilli(), c.taken+1
	c.meter.add(1, len(m.Body), lag)
	return c.writer.Append(&message.Message{
		Kind: message.FromQueue, CapturedAt: c.storedBy,
		Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body,
	})
}

// noteUnreadable makes the stream partial if the broker shows that it has more than AMQP 0-9-1 gives.
func (c *streamCapture) noteUnreadable(ctx context.Context) error {
	if c.taken < max(1, c.job.Source.Queues.MinMessages) {
		return nil
	}
	consumers, err := c.endpoint.Management.NamedStreamConsumers(ctx, c.queue.Vhost, c.queue.Name)
	if len(consumers) > 0 {
		c.fallShort(reason.OffsetsUnread.Because("AMQP 0-9-1 cannot read the stored offsets of its consumers %q; "+
			"back it up over the stream protocol", consumers))
	}
	if err != nil || c.streamProtocolOff() {
		return err
	}
	offered, err := c.offersStreamProtocol(ctx, c.queue)
	if offered {
		c.fallShort(reason.Converted.Because("the broker has the stream protocol, but %s did not answer, so its messages were converted to AMQP 0-9-1 "+
			"and its consumers' offsets were not read; correct source.stream_port, or accept this with backup.stream_enabled: false", c.client.Address()))
	}
	return err
}
