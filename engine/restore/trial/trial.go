// Package trial asks the broker for something in a way that changes nothing, to
// learn whether it would refuse. That works for every login, also where
// permissions come from LDAP or OAuth, or cannot be read.
package trial

import (
	"cmp"
	"context"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

const blockedPoll = 100 * time.Millisecond

// ErrBlocked means that an alarm kept the broker from answering.
var ErrBlocked = errors.New("the target has a memory or disk alarm")

// UntilBlocked lends trials a connection, and ends them with [ErrBlocked]
// rather than wait for an alarm to clear.
func UntilBlocked(ctx context.Context, pool *amqp091.Pool, vhost string, trials func(context.Context, *amqp091.Conn) error) error {
	return pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			if blocked, _ := wait.Until(ctx, math.MaxInt64, blockedPoll, func() (bool, error) { return conn.Blocked(), nil }); blocked {
				cancel(ErrBlocked)
			}
		}()
		err := trials(ctx, conn)
		// An alarm blocks every connection that has ever published, so the pool
		// must not lend this connection again.
		conn.Close()
		return cmp.Or(context.Cause(ctx), err)
	})
}

// CanTryExchanges reports whether a release was tested to refuse an invalid message
// before it routes the message. Some types of exchange keep what they route.
func CanTryExchanges(v broker.Version) bool { return !v.OlderThanTested() && !v.NewerThanTested() }

// publishUnrouted has the broker check a message's size and the permission on the
// exchange. On an untested release, the exchange must be one that routes the message nowhere.
func publishUnrouted(ctx context.Context, conn *amqp091.Conn, exchange string, size int64) error {
	const invalidExpiration = "rabbitmq-backup trial"
	m := amqp091.TrialMessage{Exchange: exchange, RoutingKey: plan.TrialName, BodyBytes: size}
	if CanTryExchanges(conn.Version) {
		m.Expiration = invalidExpiration
	}
	if err := conn.TryPublish(ctx, m); !says(err, invalidExpiration) {
		return err
	}
	return nil
}

// MayWrite also works for an exchange that is yet to be created, since the broker checks
// the permission first. Without [CanTryExchanges], an application's exchange is assumed writable.
func MayWrite(ctx context.Context, conn *amqp091.Conn, exchange string) (bool, error) {
	if exchange != "" && exchange != plan.TrialName && !CanTryExchanges(conn.Version) {
		return true, nil
	}
	err := publishUnrouted(ctx, conn, exchange, 0)
	if errors.Is(err, broker.ErrNotFound) || says(err, "access to topic") {
		return true, nil
	}
	return Permitted(err)
}

// MayUseKey reports whether the user's topic permissions allow a routing key.
func MayUseKey(ctx context.Context, conn *amqp091.Conn, exchange, key string) (bool, error) {
	return Permitted(conn.TryPublish(ctx, amqp091.TrialMessage{Exchange: exchange, RoutingKey: key}))
}

// MayImpersonate reports whether the user may publish another's user_id. It
// returns [broker.ErrDenied] if the user may not even try.
func MayImpersonate(ctx context.Context, conn *amqp091.Conn, other string) (bool, error) {
	err := conn.TryPublish(ctx, amqp091.TrialMessage{RoutingKey: plan.TrialName, UserID: other})
	if says(err, "user_id") {
		return false, nil
	}
	return err == nil, err
}

// MayBind removes a binding that does not exist, which takes the same
// permissions as binding the queue to its private exchange.
func MayBind(ctx context.Context, conn *amqp091.Conn, queue string) (bool, error) {
	return Permitted(conn.Unbind(ctx, amqp091.Binding{Source: plan.TrialName, Destination: queue}))
}

// MayOwnExchange removes an exchange that does not exist, and publishes to it.
func MayOwnExchange(ctx context.Context, conn *amqp091.Conn) (bool, error) {
	allowed, err := Permitted(conn.DeleteExchange(ctx, plan.TrialName))
	if !allowed {
		return false, err
	}
	return MayWrite(ctx, conn, plan.TrialName)
}

// HasExchange assumes that an exchange exists if the user may not ask.
func HasExchange(ctx context.Context, conn *amqp091.Conn, name string) (bool, error) {
	err := conn.FindExchange(ctx, name)
	if errors.Is(err, broker.ErrNotFound) {
		return false, nil
	}
	_, err = Permitted(err)
	return true, err
}

// sizeRefusal is how every release words a message that is too large.
var sizeRefusal = regexp.MustCompile(`message size \d+ is larger than (?:configured )?max size (\d+)`)

// MaxMessageSize returns the broker's limit if size is past it, and else size.
// No API shows the limit.
func MaxMessageSize(ctx context.Context, conn *amqp091.Conn, size int64) (int64, error) {
	err := publishUnrouted(ctx, conn, "", size)
	if err == nil || errors.Is(err, broker.ErrDenied) {
		// The size is checked before the permission.
		return size, nil
	}
	if match := sizeRefusal.FindStringSubmatch(err.Error()); match != nil {
		return strconv.ParseInt(match[1], 10, 64)
	}
	return 0, err
}

// Permitted turns a trial's outcome into an answer.
func Permitted(err error) (bool, error) {
	if errors.Is(err, broker.ErrDenied) {
		return false, nil
	}
	return err == nil, err
}

// says reports whether err is a refusal by the broker with these words.
func says(err error, words string) bool {
	_, text := amqp091.Reply(err)
	return strings.Contains(text, words)
}
