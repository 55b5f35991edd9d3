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
}

func openLink(ctx context.Context, conn *amqp091.Conn, facts safety.Facts, in *receiver) (*link, error) {
	options := amqp10.BackupOptions(facts.Version, facts.Queue.Queue, in.onTransfer)
	opened, err := amqp10.OpenReceiver(ctx, conn.Client.Endpoint, conn.Vhost, facts.Queue.Name, options)
	return &link{Receiver: opened, conn: conn, queue: facts.Queue.Name}, err
}

func (l *link) request(ctx context.Context, messages int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Grant(ctx, messages)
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
