package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
)

// queueSinks opens one worker's AMQP 0-9-1 sinks. They share a connection while they
// share a vhost. Each has its own channel, so that one queue's failure leaves no other in doubt.
type queueSinks struct {
	job        Job
	vhosts     map[string]*route.Vhost
	companions *companions

	vhost    string
	conn     *amqp091.Conn
	channels []*amqp091.Publisher
}

// open returns a sink on the first channel after the inUse channels that other sinks still have.
func (s *queueSinks) open(ctx context.Context, q *Result, inUse int) (sink, error) {
	if s.conn == nil || s.vhost != q.Target.Vhost || s.conn.IsClosed() && inUse == 0 {
		s.close()
		conn, err := s.job.Client.Dial(ctx, q.Target.Vhost)
		if err != nil {
			return nil, err
		}
		s.vhost, s.conn = q.Target.Vhost, conn
	}
	onBlocked := func(reason string, blocked bool) { logAlarm(s.job.Observer.Log(), reason, blocked) }
	if len(s.channels) == inUse {
		publisher, err := s.conn.NewPublisher(ctx, onBlocked)
		if err != nil {
			return nil, err
		}
		s.channels = append(s.channels, publisher)
	}
	channel := s.channels[inUse]
	openLink := func(ctx context.Context) (*amqp10.Publisher, error) {
		return amqp10.OpenPublisher(ctx, s.job.Client.Endpoint, q.Target.Vhost, onBlocked)
	}
	return &queueSink{
		conn: s.conn, out: &publishers{channel: channel, base: channel.Sent(), current: channel, openLink: openLink}, report: q.Report,
		editor: s.job.Source.NewEditor(q.Queue), router: s.vhosts[s.vhost].NewRouter(s.conn, q.Queue, s.job.Settings.PublishMode, s.job.Work.Mapping),
		private: privateExchange{
			client: s.job.Client, conn: s.conn, queue: q.Target, companions: s.companions, report: q.Report, mayExist: q.MayHavePrivateExchange,
		},
	}, nil
}

// maxChannels leaves one channel of the connection for requests.
func (s *queueSinks) maxChannels() int { return s.conn.MaxChannels() - 1 }

func (s *queueSinks) close() {
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn, s.channels = nil, nil
}

// queueSink sends all of a queue's messages on one channel or session, so that their order
// holds whichever exchange each takes.
type queueSink struct {
	conn    *amqp091.Conn
	out     *publishers
	editor  *records.Editor
	router  *route.Router
	private privateExchange
	report  *report.Queue
}

func (s *queueSink) Publish(ctx context.Context, stored *message.Message) error {
	if err := s.editor.Load(stored); err != nil {
		return err
	}
	m, counts := &s.editor.Message, &s.report.Delivery
	switch usable, err := s.router.Retarget(ctx, m, s.editor.Properties.Headers()); {
	case err != nil:
		return err
	case !usable:
		if err := s.private.ensure(ctx); err != nil {
			return err
		}
		m.Exchange = s.private.name
		counts.PrivateExchange++
	case len(m.Exchange) == 0:
		counts.DefaultExchange++
	default:
		counts.OriginalExchange++
	}
	return withRemedy(s.out.publish(ctx, m))
}

func (s *queueSink) Flush(ctx context.Context) error {
	if err := s.out.current.Flush(ctx); err != nil || !s.out.current.Failed() {
		return err
	}
	// Without this wait, a slow restore would hear of a returned message only much later.
	return s.Wait(ctx, s.out.sent())
}

func (s *queueSink) Confirmed() int64 { return s.out.confirmed() }

func (s *queueSink) Wait(ctx context.Context, n int64) error { return withRemedy(s.out.wait(ctx, n)) }

func withRemedy(err error) error {
	switch {
	case errors.Is(err, broker.ErrUnroutable):
		return fmt.Errorf("%w. Check that the queue and its bindings still exist", err)
	case errors.Is(err, broker.ErrRejected):
		return fmt.Errorf("%w. Check that the queue exists, has a leader, and is below its length limit", err)
	}
	return err
}

func (s *queueSink) Blocked() bool { return s.conn.Blocked() || s.out.linkIsBlocked() }

func (*queueSink) Limits() (window, batchFactor int64) { return plan.DuplicateBound, 1 }

func (s *queueSink) Close(ctx context.Context) error {
	counts := &s.report.Delivery
	counts.CountersRemoved, counts.UserIDsDropped, counts.Converted = s.editor.CountersRemoved, s.editor.UserIDsDropped, s.editor.Converted
	for _, loss := range s.editor.Lost.Descriptions() {
		s.report.Note("conversion: " + loss)
	}
	s.out.closeLink()
	// A channel with unconfirmed messages cannot be used for another queue.
	if s.out.channel.Confirmed() < s.out.channel.Sent() {
		s.conn.Abort()
	}
	return s.private.remove(ctx)
}

// cleanupTimeout leaves an interrupted restore time to stop within 5 s.
const cleanupTimeout = 2 * time.Second

// privateExchange is a fanout exchange that is bound to one queue. It delivers
// to that queue alone, and leaves the routing key and CC header as they were.
type privateExchange struct {
	client     *amqp091.Client
	conn       *amqp091.Conn
	queue      plan.QueueName
	companions *companions
	report     *report.Queue
	// name is set once the exchange is bound.
	name     []byte
	mayExist bool
}

func (p *privateExchange) ensure(ctx context.Context) error {
	if p.name != nil {
		return nil
	}
	name := p.queue.PrivateExchange()
	p.mayExist = true
	err := p.conn.DeclareExchange(ctx, amqp091.Exchange{Name: name, Type: "fanout", AutoDelete: true},
		amqp091.Binding{Source: name, Destination: p.queue.Name})
	switch {
	case errors.Is(err, broker.ErrDenied):
		return fmt.Errorf("could not declare the private exchange that keeps the messages out of other queues: %w. Grant the user %s", err, plan.PrivateExchangeRights)
	case err != nil:
		return fmt.Errorf("declare private exchange: %w", err)
	}
	p.name = []byte(name)
	if err := p.bindCompanions(ctx); err != nil && ctx.Err() == nil {
		p.report.Note(fmt.Sprintf("if the queue is journaled, its journal lacks the restored messages and reports a gap: %v", err))
	}
	return nil
}

// bindCompanions lets a journal of the queue record the restored messages, as it does all others that the queue gets.
func (p *privateExchange) bindCompanions(ctx context.Context) error {
	names, err := p.companions.of(ctx, p.queue)
	for _, name := range names {
		err = errors.Join(err, p.conn.Bind(ctx, amqp091.Binding{Source: string(p.name), Destination: name}))
	}
	return err
}

// remove deletes the exchange, over a new connection if the sink's is closed or blocked.
func (p *privateExchange) remove(ctx context.Context) (err error) {
	if !p.mayExist {
		return nil
	}
	conn, name := p.conn, p.queue.PrivateExchange()
	if errors.Is(context.Cause(ctx), errNoAnswer) {
		err = errNoAnswer // The stop has already waited long enough for the broker.
	} else if ctx.Err() != nil || conn.IsClosed() || conn.Blocked() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if conn, err = p.client.Dial(ctx, p.queue.Vhost); err == nil {
			defer conn.Close()
		}
	}
	if err == nil {
		err = conn.DeleteExchange(ctx, name)
	}
	// A user who may not delete the exchange cannot have declared it.
	if err != nil && !errors.Is(err, broker.ErrDenied) {
		return fmt.Errorf("could not delete the private exchange %q, which is left for the next run to delete: %w", name, err)
	}
	return nil
}
