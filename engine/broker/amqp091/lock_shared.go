package amqp091

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// sharedLockExpiry removes a shared lock's queue that no consumer ever came to, or that outlived a restart.
const sharedLockExpiry = time.Minute

// NewLocks returns the locks that a reader of one shard of the virtual host must take, in this order.
//
// The shards of one set have no queue in common, so they share the vhost's lock, which keeps
// out every other reader. A second lock keeps out another job for the same shard.
func (e *Client) NewLocks(vhost string, shard config.Shard) []*Lock {
	whole := e.NewLock(vhost)
	index, count := shard.Split()
	if count == 1 {
		return []*Lock{whole}
	}
	own := e.NewLock(vhost)
	own.name, whole.shards = fmt.Sprintf("%s.shard-%d-of-%d", broker.LockQueue, index, count), count
	return []*Lock{own, whole}
}

// share holds the lock as one consumer of an auto-delete queue, which the broker lets nobody declare as exclusive.
func (l *Lock) share(ctx context.Context) error {
	err := l.conn.do(ctx, func(ch *amqp.Channel) error {
		// RabbitMQ 4.3 allows no transient queue that is not exclusive.
		const durable, autoDelete, exclusive = true, true, false
		_, err := ch.QueueDeclare(l.queue(), durable, autoDelete, exclusive, !noWait, amqp.Table{
			amqp.QueueTypeArg: amqp.QueueTypeClassic,
			amqp.QueueTTLArg:  sharedLockExpiry.Milliseconds(),
			// The broker compares this argument, and so keeps out the shards of a set of another size.
			amqp.QueueMaxLenArg: int64(l.shards),
		})
		return err
	})
	if err == nil {
		err = l.consume(ctx)
	}
	// The queue is not found if its last consumer has left in between.
	if refusal, ok := errors.AsType[*amqp.Error](err); errors.Is(err, broker.ErrNotFound) || ok && strings.Contains(refusal.Reason, "inequivalent arg") {
		return broker.ErrExclusive
	}
	return err
}

func (l *Lock) consume(ctx context.Context) error {
	conn := l.conn
	consumer, err := conn.Subscribe(ctx, Subscription{Queue: l.queue(), Tag: broker.LockQueue, OnDelivery: func(*Delivery) {}})
	if err != nil {
		return err
	}
	go func() {
		// The queue may be on another node than the connection, and so end alone.
		<-consumer.Done()
		conn.Abort()
	}()
	return nil
}

// clearAbandoned deletes a shared lock's queue that has no consumer. It would never expire, because each look renews it.
func (l *Lock) clearAbandoned(ctx context.Context) {
	// A refusal means that a shard has just taken the lock, and any other trouble shows in the next attempt.
	_ = l.conn.do(ctx, func(ch *amqp.Channel) error {
		const ifUnused, ifEmpty = true, false
		_, err := ch.QueueDelete(l.queue(), ifUnused, ifEmpty, !noWait)
		return err
	})
}
