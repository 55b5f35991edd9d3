package restore

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
)

// duplicateBound is the most messages that a queue gets twice after a kill.
const duplicateBound = 2000

// queueSink publishes over AMQP 0-9-1. All of a queue's messages share one
// channel, so their order holds whichever exchange each takes.
type queueSink struct {
	conn      *broker.Conn
	publisher *broker.Publisher

	transfer *transfer
	editor   *editor
	router   *router
	// base is what the channel had sent for earlier queues.
	base int64
}

func (w *worker) openQueueSink(ctx context.Context, t *transfer) (*queueSink, error) {
	publisher, err := w.publisherIn(ctx, t.Target.Vhost)
	if err != nil {
		return nil, err
	}
	return &queueSink{
		conn: w.line.conn, publisher: publisher, base: publisher.Sent(),
		transfer: t, editor: w.newEditor(t, &t.report.Delivery), router: w.newRouter(t, w.line.conn),
	}, nil
}

func (s *queueSink) Publish(ctx context.Context, record *archive.Record) error {
	if err := s.editor.load(record); err != nil {
		return err
	}
	if err := s.router.address(ctx, &s.editor.message, s.editor.properties.Headers()); err != nil {
		return err
	}
	return s.publisher.Publish(ctx, &s.editor.message)
}

func (s *queueSink) Flush(ctx context.Context) error {
	if err := s.publisher.Flush(ctx); err != nil {
		return err
	}
	// A slow restore would not otherwise hear of a returned message for long.
	if s.publisher.Failed() {
		return s.Wait(ctx, s.publisher.Sent()-s.base)
	}
	return nil
}

func (s *queueSink) Confirmed() int64 { return s.publisher.Confirmed() - s.base }

func (s *queueSink) Wait(ctx context.Context, n int64) error {
	err := s.publisher.Wait(ctx, s.base+n)
	switch {
	case errors.Is(err, broker.ErrUnroutable):
		return fmt.Errorf("%w; check that the queue and its bindings still exist", err)
	case errors.Is(err, broker.ErrRejected):
		return fmt.Errorf("%w; the queue may be at its length limit, deleted, or without a leader", err)
	}
	return err
}

func (s *queueSink) Blocked() bool { return s.conn.Blocked() }

func (*queueSink) Window() int64 { return duplicateBound }

func (s *queueSink) Close(ctx context.Context) error {
	for _, loss := range s.editor.lost.Descriptions() {
		s.transfer.note("conversion: %s", loss)
	}
	// A channel with messages unconfirmed can serve no other queue.
	if s.publisher.Confirmed() < s.publisher.Sent() {
		s.conn.Abort()
	}
	return s.router.private.remove(ctx)
}
