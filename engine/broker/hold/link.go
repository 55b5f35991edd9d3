package hold

import (
	"cmp"
	"context"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// creditStep is how much of a link's credit the broker passes to the queue at once.
const creditStep = 256

// link holds one queue's messages over AMQP 1.0, where one consumer serves every window.
type link struct {
	// Receiver is nil until the first window.
	*amqp10.Receiver

	// conn gives the queue's counts, which a link cannot.
	conn  *amqp091.Conn
	queue broker.Queue
	in    *receiver

	added int
	// credits is how many times the queue was given credit.
	credits int64
	// unsynced means that an acknowledgement may not have reached the queue.
	unsynced bool
}

func (l *link) windows() int     { return l.added }
func (l *link) reading() channel { return l }

// logEntries adds one each for the attach, the detach and the end of the session.
func (l *link) logEntries() int64 { return l.credits + 3 }

func (l *link) add(ctx context.Context, size int) (err error) {
	if l.Receiver == nil {
		options := amqp10.BackupOptions(l.conn.Version, l.queue, func(d *amqp10.Delivery) { l.in.onTransfer(l, d) })
		if l.Receiver, err = amqp10.OpenReceiver(ctx, l.conn.Client.Endpoint, l.conn.Vhost, l.queue.Name, options); err != nil {
			return err
		}
	}
	credit := int64(cmp.Or(size, amqp10.MaxCredit))
	l.added++
	l.credits += (credit + creditStep - 1) / creditStep
	return l.Grant(ctx, credit)
}

func (l *link) Sync(ctx context.Context) error {
	l.credits++
	l.unsynced = false
	return l.Receiver.Sync(ctx)
}

func (l *link) Ack(ctx context.Context, tag uint64, multiple bool) error {
	l.unsynced = true
	return l.Receiver.Ack(ctx, tag, multiple)
}

// Inspect waits for the messages on their way only if the queue has no more ready.
// Otherwise the wait would last until the end of the window.
func (l *link) Inspect(ctx context.Context, queue string) (broker.QueueState, error) {
	state, err := l.conn.Depth(ctx, queue)
	if err == nil && (l.unsynced || state.Ready == 0 && state.Consumers > 0 && l.Credit() > 0) {
		err = l.Sync(ctx)
	}
	return state, cmp.Or(l.Err(), err)
}

func (l *link) stop(ctx context.Context) error {
	if l.Credit() == 0 {
		return nil
	}
	l.credits++
	return l.Stop(ctx)
}

// unrotate returns the displaced messages ahead of the rest. They are the last of those that had been returned before.
func (l *link) unrotate(ctx context.Context, displaced int64) (rotated bool, _ error) {
	returned := l.in.progress().returned
	if displaced == 0 || returned <= displaced {
		return false, nil
	}
	if err := l.stop(ctx); err != nil {
		return false, err
	}
	l.credits++ // The return is one entry too.
	return true, cmp.Or(l.Return(ctx, uint64(returned-displaced+1), uint64(returned)), l.Sync(ctx))
}

func (l *link) release(ctx context.Context, rescuer *rescuer) (Rescue, error) {
	if l.Receiver == nil {
		return rescuer.finish(), nil
	}
	defer l.Close()
	err := l.stop(ctx) // A message that is still on its way may be on its last delivery.
	rescue := rescuer.finish()
	if err != nil || l.queue.Type != config.Quorum || l.in.progress().taken == 0 {
		return rescue, cmp.Or(err, l.Detach(ctx))
	}
	before, err := l.conn.Depth(ctx, l.queue.Name)
	if err = cmp.Or(l.Detach(ctx), err); err != nil {
		return rescue, err
	}
	return rescue, returnWatcher{l.conn, l.queue}.awaitDropped(ctx, l.in.progress(), before, 1, 0)
}
