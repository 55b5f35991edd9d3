package restore

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// A trial asks the broker for something in a way that changes nothing, to learn
// whether it would refuse. That works for every login, also where permissions
// come from LDAP or OAuth, or cannot be read.

// trialName is never declared, and no key that an application uses.
var trialName = ownName("restore", "")

var errBlocked = errors.New("the target has a resource alarm")

// tryPublish publishes in a transaction that it rolls back, so no queue gets the
// message. It is routed all the same, and the firehose sees it.
func tryPublish(ctx context.Context, conn *broker.Conn, exchange, key string, message amqp.Publishing) error {
	return conn.Do(ctx, func(ch *amqp.Channel) error {
		if err := ch.Tx(); err != nil {
			return err
		}
		if err := ch.PublishWithContext(ctx, exchange, key, false, false, message); err != nil {
			return err
		}
		return ch.TxRollback()
	})
}

// tryInvalidPublish has the broker check a message's size and the permission
// on the exchange, and then refuse it before any routing: some types of exchange
// keep what they route.
func tryInvalidPublish(ctx context.Context, conn *broker.Conn, exchange string, size int64) error {
	const invalid = "rabbitmq-backup trial"
	err := tryPublish(ctx, conn, exchange, trialName, amqp.Publishing{Expiration: invalid, Body: make([]byte, size)})
	if says(err, invalid) {
		return nil
	}
	return err
}

// mayWriteByTrial can tell for an exchange that is yet to be created, since the
// broker checks the permission first.
func mayWriteByTrial(ctx context.Context, conn *broker.Conn, exchange string) (bool, error) {
	err := tryInvalidPublish(ctx, conn, exchange, 0)
	if errors.Is(err, broker.ErrNotFound) || says(err, "access to topic") {
		return true, nil
	}
	return permitted(err)
}

// mayBindByTrial removes a binding that does not exist, which takes the same
// permissions as binding the queue to its private exchange.
func mayBindByTrial(ctx context.Context, conn *broker.Conn, queue string) (bool, error) {
	return permitted(conn.Do(ctx, func(ch *amqp.Channel) error { return ch.QueueUnbind(queue, "", trialName, nil) }))
}

// mayOwnExchangeByTrial removes an exchange that does not exist, and publishes to it.
func mayOwnExchangeByTrial(ctx context.Context, conn *broker.Conn) (bool, error) {
	allowed, err := permitted(conn.Do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(trialName, false, false) }))
	if !allowed {
		return false, err
	}
	return mayWriteByTrial(ctx, conn, trialName)
}

// says reports whether err is a refusal by the broker with these words.
func says(err error, words string) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && strings.Contains(refusal.Reason, words)
}

// withTrials lends checks a connection for their trials, or nil if the vhost is
// closed. Rather than wait for an alarm to clear, it runs them again with nil.
func (r *restore) withTrials(ctx context.Context, v *vhost, checks func(context.Context, *broker.Conn) error) error {
	if v != nil && v.open && !r.target.alarmed {
		problems := r.plan.Problems
		if err := untilBlocked(ctx, r.target.pool, v.name, checks); !errors.Is(err, errBlocked) {
			return err
		}
		r.target.alarmed, r.plan.Problems = true, problems
		r.warn("the target has a memory or disk alarm; the restore waits until it clears")
		r.skip("any permission to publish that the management API does not show, while the target has an alarm")
	}
	return checks(ctx, nil)
}

func untilBlocked(ctx context.Context, pool *broker.Pool, vhost string, trials func(context.Context, *broker.Conn) error) error {
	return pool.Use(ctx, vhost, func(conn *broker.Conn) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			for ticks := time.Tick(superviseInterval); !conn.Blocked(); {
				select {
				case <-ticks:
				case <-ctx.Done():
					return
				}
			}
			cancel(errBlocked)
		}()
		err := trials(ctx, conn)
		// An alarm blocks every connection that has ever published, and this one
		// may be wanted for inspections.
		conn.Close()
		return cmp.Or(context.Cause(ctx), err)
	})
}

// sizeRefusal is how every release words a message that is too large.
var sizeRefusal = regexp.MustCompile(`message size \d+ is larger than (?:configured )?max size (\d+)`)

// maxMessageSize returns the broker's limit if size is past it, and else size.
// No API shows the limit.
func maxMessageSize(ctx context.Context, conn *broker.Conn, size int64) (int64, error) {
	err := tryInvalidPublish(ctx, conn, "", size)
	if err == nil || errors.Is(err, broker.ErrDenied) {
		// The size is checked before the permission.
		return size, nil
	}
	if match := sizeRefusal.FindStringSubmatch(err.Error()); match != nil {
		return strconv.ParseInt(match[1], 10, 64)
	}
	return 0, err
}
