package restore

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
)

// duplicateBound is the most messages that a queue gets twice after a kill.
const duplicateBound = 2000

// queueSink publishes over AMQP 0-9-1. All of a queue's messages share one
// channel, so their order holds whichever exchange each takes.
type queueSink struct {
	conn      *amqp091.Conn
	publisher *amqp091.Publisher

	transfer *transfer
	editor   *records.Editor
	router   *route.Router
	private  privateExchange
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
		transfer: t, editor: w.records.NewEditor(t.Queue),
		router:  w.vhosts[t.Target.Vhost].NewRouter(w.line.conn, t.Queue, w.plan.PublishMode, w.plan.Work.Mapping),
		private: privateExchange{endpoint: w.target.Endpoint, conn: w.line.conn, queue: t.Target, mayExist: t.MayHaveLeftover},
	}, nil
}

func (s *queueSink) Publish(ctx context.Context, record *message.Message) error {
	if err := s.editor.Load(record); err != nil {
		return err
	}
	message, counts := &s.editor.Message, &s.transfer.report.Delivery
	switch suits, err := s.router.Retarget(ctx, message, s.editor.Properties.Headers()); {
	case err != nil:
		return err
	case !suits:
		if err := s.private.ensure(ctx); err != nil {
			return err
		}
		message.Exchange = s.private.name
		counts.PrivateExchange++
	case len(message.Exchange) == 0:
		counts.DefaultExchange++
	default:
		counts.OriginalExchange++
	}
	return s.publisher.Publish(ctx, message)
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
	case errors.Is(err, amqp091.ErrUnroutable):
		return fmt.Errorf("%w; check that the queue and its bindings still exist", err)
	case errors.Is(err, amqp091.ErrRejected):
		return fmt.Errorf("%w; the queue may be at its length limit, deleted, or without a leader", err)
	}
	return err
}

func (s *queueSink) Blocked() bool { return s.conn.Blocked() }

func (*queueSink) Window() int64 { return duplicateBound }

func (s *queueSink) Close(ctx context.Context) error {
	counts := &s.transfer.report.Delivery
	counts.CountersRemoved, counts.UserIDsDropped, counts.Converted = s.editor.CountersRemoved, s.editor.UserIDsDropped, s.editor.Converted
	for _, loss := range s.editor.Lost.Descriptions() {
		s.transfer.note("conversion: %s", loss)
	}
	// A channel with messages unconfirmed can serve no other queue.
	if s.publisher.Confirmed() < s.publisher.Sent() {
		s.conn.Abort()
	}
	return s.private.remove(ctx)
}
