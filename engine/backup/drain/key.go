package drain

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const keyPrefix = broker.OwnPrefix + "drain."

// digestKey is the key of the digests in an encrypted backup's running manifest. It is the routing key of
// a binding to the queue: every run finds it there, a reader of the backup does not, and it ends with the drain.
type digestKey struct {
	// exchange is empty if the backup is not encrypted, and so needs no key.
	exchange, queue string
}

func (b *Backup) keyOf(q discover.Queue) digestKey {
	if !b.encrypted {
		return digestKey{}
	}
	const hashLength = 20
	return digestKey{exchange: keyPrefix + strings.TrimPrefix(config.Fingerprint(b.id, q.Name), "sha256:")[:hashLength], queue: q.Name}
}

// check changes nothing.
func (k digestKey) check(ctx context.Context, conn *amqp091.Conn) error {
	if k.exchange == "" {
		return nil
	}
	err := conn.CheckRouting(ctx, keyPrefix, k.queue)
	if errors.Is(err, broker.ErrDenied) {
		return reason.Denied.Because(`an encrypted drain keeps a key in a binding to the queue, which this user may not make (%v). `+
			`Give the user configure, write and read permission on ^rabbitmq-backup\. and write permission on the queue`, err)
	}
	return err
}

// load makes a key if there is none.
func (k digestKey) load(ctx context.Context, conn *amqp091.Conn) ([]byte, error) {
	if k.exchange == "" {
		return nil, nil
	}
	bindings, err := conn.Client.Management.BindingsBetween(ctx, conn.Vhost, k.exchange, k.queue)
	if len(bindings) > 0 {
		return []byte(bindings[0].RoutingKey), nil
	}
	key := rand.Text()
	if err == nil || management.IsNotFound(err) {
		err = conn.DeclareExchange(ctx, amqp091.Exchange{Name: k.exchange, Type: "direct", Durable: true, AutoDelete: true},
			amqp091.Binding{Source: k.exchange, Destination: k.queue, RoutingKey: key})
	}
	if err != nil {
		return nil, fmt.Errorf("keep the drain's key on the broker: %w", err)
	}
	return []byte(key), nil
}

func (k digestKey) remove(ctx context.Context, conn *amqp091.Conn) error {
	if k.exchange == "" {
		return nil
	}
	return conn.DeleteExchange(ctx, k.exchange)
}
