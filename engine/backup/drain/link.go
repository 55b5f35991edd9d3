package drain

import (
	"cmp"
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
)

// link is the [consumer] of AMQP 1.0. An acknowledgement renews no credit there, so one consumer serves every window.
type link struct {
	*amqp10.Receiver

	// conn gives the queue's counts, which a link cannot.
	conn  *amqp091.Conn
	queue string
	// mu keeps requests apart, because their answers do not say which request they belong to.
	mu sync.Mutex

	in *receiver
	// holding guards held, which has the deliveries that came before the first request.
	holding   sync.Mutex
	held      []*amqp10.Delivery
	requested bool
}

func openLink(ctx context.Context, conn *amqp091.Conn, facts safety.Facts, in *receiver) (*link, error) {
	l := &link{conn: conn, queue: facts.Queue.Name, in: in}
	var err error
	l.Receiver, err = amqp10.OpenReceiver(ctx, conn.Client.Endpoint, conn.Vhost, l.queue, amqp10.BackupOptions(facts.Version, facts.Queue.Queue, l.onDelivery))
	return l, err
}

func (l *link) onDelivery(d *amqp10.Delivery) {
	l.holding.Lock()
	defer l.holding.Unlock()
	if l.requested {
		l.in.onTransfer(d)
	} else {
		l.held = append(l.held, d.Clone())
	}
}

// hold takes up to so many more messages, and returns all that it has taken. The receiver gets them at the first request.
func (l *link) hold(ctx context.Context, more int64) (_ []*amqp10.Delivery, err error) {
	if more > 0 {
		if err = cmp.Or(l.Grant(ctx, more), l.Sync(ctx)); err == nil && l.Credit() > 0 {
			err = l.Stop(ctx)
		}
	}
	l.holding.Lock()
	defer l.holding.Unlock()
	return l.held, err
}

// passOnHeld returns how many deliveries it has given to the receiver.
func (l *link) passOnHeld() int64 {
	l.holding.Lock()
	defer l.holding.Unlock()
	held := l.held
	l.held, l.requested = nil, true
	for _, d := range held {
		l.in.onTransfer(d)
	}
	return int64(len(held))
}

func (l *link) request(ctx context.Context, messages int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Grant(ctx, max(0, messages-l.passOnHeld()))
}

func (l *link) stop(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Stop(ctx)
}

func (l *link) inspect(ctx context.Context) (broker.QueueState, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state, err := l.conn.Depth(ctx, l.queue)
	if err == nil && state.Ready == 0 && state.Consumers > 0 {
		err = l.Sync(ctx)
	}
	return state, cmp.Or(l.Err(), err)
}

func (l *link) remove(ctx context.Context, through uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	const multiple = true
	if err := l.Ack(ctx, through, multiple); err != nil {
		return err
	}
	return l.Sync(ctx)
}

// finish has no removal to wait for, because the answer to each Sync came from the queue itself.
func (l *link) finish(ctx context.Context) error {
	defer l.Close()
	return l.Detach(ctx)
}

func (l *link) abandon() { l.Close() }
