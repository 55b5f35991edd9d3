package stream

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

const (
	// batchSize is how many bytes are written at once.
	batchSize = 1 << 20

	// A publish frame has its size, key, version, publisher and count.
	publishHeaderSize = sizePrefix + 2 + 2 + 1 + 4
	// Each entry has its id, its filter value and its size.
	entryOverhead = 8 + 2 + content.MaxText + 4

	// Version 2 of a publish frame has filter values.
	filterVersion = 2
	noFilterValue = 0xffff
)

// ErrBlocked means that the broker takes no new publisher, because of a disk alarm.
var ErrBlocked = errors.New("the broker has a disk alarm")

// Publisher appends entries to a stream, numbered from 1 under a name. The
// broker drops any number that it already has under that name, so sending
// again is safe. Publish and Flush are for one goroutine; the rest may be
// called from any.
type Publisher struct {
	conn *conn
	// Stored is the last number that the broker had when the publisher was opened.
	Stored int64

	// filters means that the broker takes filter values, as it does from 3.13.
	filters bool
	batch   frame
	version uint16
	count   uint32

	confirmed wait.Count
}

// NewPublisher opens a publisher, on any node. No entry will be larger than
// largest; see [Client.Takes]. The caller bounds what is unconfirmed.
func (c *Client) NewPublisher(ctx context.Context, stream, name string, largest int64) (*Publisher, error) {
	// The connection outlives ctx, so that a job that is stopping gets its confirms.
	lifetime, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })()
	conn, err := c.dialForPublisher(lifetime, stream, frameFor(largest))
	if err != nil {
		return nil, err
	}
	versions, err := conn.exchangeVersions()
	p := &Publisher{conn: conn, filters: versions[publish] >= filterVersion}
	if err == nil {
		p.Stored, err = conn.declarePublisher(stream, name)
	}
	if err != nil {
		conn.close()
		return nil, err
	}
	go p.followConfirms()
	return p, nil
}

// declarePublisher asks for the last number only once it is tied to a leader:
// if a new leader then has less, this publisher fails rather than leave a hole.
func (c *conn) declarePublisher(stream, name string) (stored int64, err error) {
	_, err = c.call(newRequest(declarePublisher).soleID().string(name).string(stream))
	if errors.Is(err, refusal(codePreconditionFailed)) {
		return 0, ErrBlocked
	}
	if err != nil {
		return 0, err
	}
	return c.querySequence(stream, name)
}

// Sequence returns the last number that the stream has from the named publisher, or 0.
func (c *Client) Sequence(ctx context.Context, stream, name string) (int64, error) {
	conn, err := c.dialForPublisher(ctx, stream, 0)
	if err != nil {
		return 0, err
	}
	defer conn.close()
	return conn.querySequence(stream, name)
}

func (c *conn) querySequence(stream, name string) (int64, error) {
	answer, err := c.call(newRequest(querySequence).string(name).string(stream))
	if err != nil {
		return 0, err
	}
	return answer.Int64(), nil
}

// Publish buffers a copy of the entry with the given number, which must follow
// the last. It writes when the buffer is full.
func (p *Publisher) Publish(ctx context.Context, number int64, entry []byte) error {
	filter := amqp10.FilterValue(entry)
	version := uint16(1)
	if p.filters && filter != nil && len(filter) <= content.MaxText {
		version = filterVersion
	}
	limit := batchSize
	if p.conn.frameMax > 0 {
		limit = min(limit, p.conn.frameMax)
	}
	if len(p.batch)+entryOverhead+len(entry) > limit || version > p.version {
		if err := p.Flush(ctx); err != nil {
			return err
		}
	}
	if p.count == 0 {
		p.version = max(p.version, version)
		p.batch = p.batch.begin(publish, p.version).soleID().uint32(0)
	}

	p.batch = p.batch.int64(number)
	if version == filterVersion {
		p.batch = append(p.batch.uint16(uint16(len(filter))), filter...)
	} else if p.version == filterVersion {
		p.batch = p.batch.uint16(noFilterValue)
	}
	p.batch = p.batch.bytes(entry)
	p.count++
	return nil
}

// Flush writes what is buffered. Cancelling it drops the connection.
func (p *Publisher) Flush(ctx context.Context) error {
	if p.count == 0 {
		return nil
	}
	defer context.AfterFunc(ctx, p.conn.abort)()
	binary.BigEndian.PutUint32(p.batch[publishHeaderSize-4:], p.count)
	if err := p.conn.send(p.batch); err != nil {
		// The broker's own reason says more than the failed write that followed from it.
		return cmp.Or(context.Cause(ctx), p.confirmed.Err(), err)
	}
	p.batch, p.count = p.batch[:0], 0
	return nil
}

// Confirmed returns the highest number confirmed to this publisher. A stream
// is written in order, so all below it are stored too.
func (p *Publisher) Confirmed() int64 { return p.confirmed.Value() }

// Wait returns when the given number is confirmed, or never will be. It does not flush.
func (p *Publisher) Wait(ctx context.Context, number int64) error {
	return p.confirmed.Reach(ctx, number)
}

// Close ends the connection, without waiting long.
func (p *Publisher) Close() {
	defer time.AfterFunc(closeTimeout, p.conn.abort).Stop()
	_ = p.conn.send(closeRequest()) // However it ends, the connection is over.
	<-p.conn.alive.Done()
}

func (p *Publisher) followConfirms() {
	defer p.conn.abort()
	for {
		number, err := p.conn.receiveConfirm()
		if err != nil {
			p.confirmed.Fail(err)
			return
		}
		p.confirmed.Raise(number)
	}
}

func (c *conn) receiveConfirm() (highest int64, err error) {
	in, err := c.receive()
	if err != nil {
		return 0, err
	}
	switch in.key {
	case publishConfirm:
		in.Uint8()
		for n := in.Uint32(); n > 0 && !in.Short; n-- {
			highest = max(highest, in.Int64())
		}
	case publishError:
		in.Take(1 + 4 + 8)
		err = refusal(in.Uint16())
	case closeConnection | responseBit:
		err = fmt.Errorf("%w: the publisher is closed", broker.ErrConnectionLost)
	}
	return highest, err
}

func frameFor(entrySize int64) int { return publishHeaderSize + entryOverhead + int(entrySize) }

// Takes reports whether the broker takes entries of the given size. AMQP accepts
// entries that do not fit the frames that the stream port offers. Some versions
// accept a client's larger frame size and others silently do not. A frame from a
// publisher that was never declared shows which, and stores nothing.
func (c *Client) Takes(ctx context.Context, size int64) (bool, error) {
	if takes, err := c.tryFrame(ctx, size); takes || err != nil {
		return takes, err
	}
	// A refusal can look like a dropped connection, so it has to happen twice.
	return c.tryFrame(ctx, size)
}

func (c *Client) tryFrame(ctx context.Context, size int64) (bool, error) {
	conn, err := c.dial(ctx, frameFor(size))
	if err != nil {
		return false, err
	}
	defer conn.close()
	if conn.frameMax == 0 || frameFor(size) <= conn.frameMax {
		return true, nil
	}
	if err = conn.send(newFrame(publish).soleID().uint32(1).int64(0).bytes(make([]byte, conn.frameMax-publishHeaderSize))); err == nil {
		_, err = conn.await(publishError)
	}
	return err == nil, context.Cause(ctx)
}
