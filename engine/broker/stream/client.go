// Package stream talks the RabbitMQ stream protocol.
//
// It does not use the official client, which hands over neither raw bytes nor chunk times, does not
// say which node answered, publishes only where the leader is, and redials a lost broker for ever.
//
// The configured address is dialled first. An address that a node advertises is
// dialled only when the configured address leads to no replica of a stream, or not to its leader.
package stream

import (
	"context"
	"log/slog"
	"net"
	"strconv"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
)

// Client reaches the streams of one virtual host. It keeps no connection
// between calls, and is safe for concurrent use.
type Client struct {
	// Leaders may be replaced before the first call, to share what is known of the nodes.
	Leaders *Leaders

	endpoint broker.Endpoint
	vhost    string
	log      *slog.Logger
	// recognize fails unless the cluster of that name is the cluster at the AMQP port.
	recognize func(ctx context.Context, cluster string) error
}

// NewClient returns a client of the virtual host. It does not touch the network.
func NewClient(endpoint *amqp091.Client, vhost string, log *slog.Logger) *Client {
	names := &clusterNames{endpoint: endpoint, vhost: vhost}
	return &Client{Leaders: new(Leaders), endpoint: endpoint.Endpoint, vhost: vhost, log: log, recognize: names.recognize}
}

// Clients has one [Client] for each virtual host, so that what a client has learned takes no round trips again.
type Clients struct {
	endpoint *amqp091.Client
	log      *slog.Logger
	leaders  Leaders
	byVhost  sync.Map // name to *Client
}

// NewClients does not touch the network.
func NewClients(endpoint *amqp091.Client, log *slog.Logger) *Clients {
	return &Clients{endpoint: endpoint, log: log}
}

// Of returns the client of a virtual host. It is safe for concurrent use.
func (c *Clients) Of(vhost string) *Client {
	client := NewClient(c.endpoint, vhost, c.log)
	client.Leaders = &c.leaders
	kept, _ := c.byVhost.LoadOrStore(vhost, client)
	return kept.(*Client) // Nothing else is stored.
}

// Address returns the host and port that the client dials.
func (c *Client) Address() string {
	return net.JoinHostPort(c.endpoint.Host, strconv.Itoa(c.endpoint.StreamPort))
}

// Probe reports whether the stream port answers and lets the user in.
func (c *Client) Probe(ctx context.Context) error {
	conn, err := c.dial(ctx, 0)
	if err == nil {
		conn.close()
	}
	return err
}
