package restore

import (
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

// tryPublish publishes in a transaction that it rolls back. The broker checks
// the message's size, the permissions and its user_id, and delivers nothing.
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

// mayWriteByTrial can tell for an exchange that is yet to be created, since the
// broker checks the permission first.
func mayWriteByTrial(ctx context.Context, conn *broker.Conn, exchange string) (bool, error) {
	err := tryPublish(ctx, conn, exchange, trialName, amqp.Publishing{})
	if errors.Is(err, broker.ErrNotFound) || says(err, "access to topic") {
		return true, nil
	}
	return permitted(err)
}

// mayUsePrivateByTrial removes a binding and an exchange that do not exist,
// which takes the same permissions as making them.
func mayUsePrivateByTrial(ctx context.Context, conn *broker.Conn, queue string) (bool, error) {
	allowed, err := permitted(conn.Do(ctx, func(ch *amqp.Channel) error {
		if err := ch.QueueUnbind(queue, "", trialName, nil); err != nil {
			return err
		}
		return ch.ExchangeDelete(trialName, false, false)
	}))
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

// withTrials lends trials a connection, and ends them with errBlocked rather
// than let a plan wait for an alarm to clear. It lends nil for a closed vhost.
func (t *target) withTrials(ctx context.Context, v *vhost, trials func(context.Context, *broker.Conn) error) error {
	if v == nil || !v.open {
		return trials(ctx, nil)
	}
	return t.pool.Use(ctx, v.name, func(conn *broker.Conn) error {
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
		return err
	})
}

// sizeRefusal is how every release words a message that is too large.
var sizeRefusal = regexp.MustCompile(`message size \d+ is larger than (?:configured )?max size (\d+)`)

// maxMessageSize returns the broker's limit if size is past it, and else size.
// No API shows the limit.
func maxMessageSize(ctx context.Context, conn *broker.Conn, size int64) (int64, error) {
	err := tryPublish(ctx, conn, "", trialName, amqp.Publishing{Body: make([]byte, size)})
	if err == nil || errors.Is(err, broker.ErrDenied) {
		// The size is checked before the permission.
		return size, nil
	}
	if match := sizeRefusal.FindStringSubmatch(err.Error()); match != nil {
		return strconv.ParseInt(match[1], 10, 64)
	}
	return 0, err
}
