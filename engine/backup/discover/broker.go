// Package discover finds what a broker has: its vhosts, the queues that a job
// selects, and the policies in force on each. It changes nothing on the broker.
package discover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// Broker is the broker being backed up.
type Broker struct {
	Client  *amqp091.Client
	Pool    *amqp091.Pool
	Catalog *Catalog
	Version broker.Version
	Cluster string
}

// Connect logs in, and learns the broker's version and name. The caller must call Close.
func Connect(ctx context.Context, source *config.Source, observer event.Observer, note func(string)) (*Broker, error) {
	client, err := amqp091.NewClient(source.Broker)
	if err != nil {
		return nil, err
	}
	b := &Broker{Client: client, Pool: client.NewPool(), Catalog: &Catalog{client: client.Management, observer: observer}}
	if err := b.identify(ctx, source.Queues.Vhosts, note); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Broker) identify(ctx context.Context, vhosts []string, note func(string)) error {
	// Without the user's name, a message that is published back only loses its user_id.
	if err := b.Client.LearnUsername(ctx); err != nil && !errors.Is(err, amqp091.ErrUnknownUsername) {
		return err
	}
	// A wrong password or address fails the job here, and not queue by queue. The
	// user needs no access to "/", which is what a URL without a vhost means.
	err := b.Pool.Use(ctx, b.Client.Vhost, func(*amqp091.Conn) error { return nil })
	if err != nil && (b.Client.Vhost != "/" || !amqp091.IsVhostRefusal(err)) {
		return err
	}
	overview, err := b.Client.Management.Overview(ctx)
	if err != nil {
		return err
	}
	if b.Version, err = broker.ParseVersion(overview.RabbitMQVersion); err != nil {
		return err
	}
	if b.Version.OlderThanTested() {
		note(fmt.Sprintf("RabbitMQ %s is older than any tested release. Its queues are read by the rules of 3.10", b.Version))
	}
	if b.Version.NewerThanTested() {
		note(fmt.Sprintf("RabbitMQ %s is newer than any tested release. Its queues are read by the most cautious rules", b.Version))
	}
	if err := b.Client.CheckOneCluster(ctx, vhosts...); err != nil {
		return err
	}
	b.Cluster, err = b.Client.Management.ClusterName(ctx, overview)
	return err
}

// MayLimitConnections is false only if neither the user nor a vhost of the queues has a limit on connections or channels.
// What a limit leaves may be needed by applications.
func (b *Broker) MayLimitConnections(ctx context.Context, queues []Queue) bool {
	var ofUser map[string]int
	var limiting map[string]bool
	var group errgroup.Group
	group.Go(func() (err error) {
		if ofUser, err = b.Client.Management.UserLimits(ctx, b.Client.Username); management.IsNotFound(err) {
			return nil // Only the broker's own users have limits, and not those of LDAP or OAuth.
		}
		return err
	})
	group.Go(func() (err error) { limiting, err = b.Client.Management.VhostsLimitingConnections(ctx); return err })
	return group.Wait() != nil || len(ofUser) > 0 || slices.ContainsFunc(queues, func(q Queue) bool { return limiting[q.Vhost] })
}

// Inspect asks a queue for its counts over AMQP.
func (b *Broker) Inspect(ctx context.Context, vhost, name string) (state broker.QueueState, err error) {
	err = b.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) (err error) {
		state, err = conn.Inspect(ctx, name)
		return err
	})
	return state, err
}

// ProbeVhost returns nil if the user can open a new AMQP connection to the vhost now.
func (b *Broker) ProbeVhost(ctx context.Context, vhost string) error {
	conn, err := b.Client.Dial(ctx, vhost)
	if err == nil {
		conn.Close()
	}
	return err
}

// Close ends every idle connection.
func (b *Broker) Close() {
	b.Pool.Close()
	b.Client.Close()
}
