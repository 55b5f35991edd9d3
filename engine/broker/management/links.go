package management

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// AMQP10Connection is a connection that speaks AMQP 1.0, or whose Protocol is not known yet.
type AMQP10Connection struct {
	Connection

	// IsOwn means that this tool has opened it.
	IsOwn bool `json:"-"`
}

// AMQP10Connections lists the connections that speak AMQP 1.0. Only metrics give the protocol, so the list also
// has the connections that have none yet. A user without the monitoring tag sees only its own.
func (c *Client) AMQP10Connections(ctx context.Context) ([]AMQP10Connection, error) {
	all, err := c.allConnections(ctx)
	if err != nil {
		return nil, err
	}
	type details struct {
		Connection

		ClientName any `json:"user_provided_name"`
	}
	measured, _ := get[[]details](ctx, c, Path("connections")+"?columns=name,protocol,user_provided_name") // A failure leaves every protocol unknown.
	byName := map[string]details{}
	for _, conn := range measured {
		byName[conn.Name] = conn
	}
	for i := range all {
		known := byName[all[i].Name]
		all[i].Protocol, all[i].IsOwn = known.Protocol, known.ClientName == "rabbitmq-backup"
	}
	return slices.DeleteFunc(all, func(conn AMQP10Connection) bool {
		return conn.Protocol != "" && !strings.HasSuffix(conn.Protocol, "AMQP 1-0")
	}), nil
}

// allConnections asks user by user if the listing is empty. From 4.3 the listing comes from the metrics
// collector: it lacks a connection until the next sweep, and has none if the collector is off.
func (c *Client) allConnections(ctx context.Context) ([]AMQP10Connection, error) {
	all, err := get[[]AMQP10Connection](ctx, c, Path("connections")+"?disable_stats=true&columns=name,vhost")
	if err != nil || len(all) > 0 {
		return all, err
	}
	users, err := get[[]struct{ Name string }](ctx, c, Path("users")+"?columns=name")
	if IsDenied(err) {
		return nil, nil // Only an administrator may ask.
	}
	for _, user := range users {
		connections, err := c.ConnectionsOf(ctx, user.Name)
		if err != nil {
			return nil, err
		}
		for _, conn := range connections {
			all = append(all, AMQP10Connection{Connection: conn})
		}
	}
	return all, err
}

// PublishingAddresses returns the targets of an AMQP 1.0 connection's links, from 4.1.
// The address of a link whose messages each name their own target is empty.
func (c *Client) PublishingAddresses(ctx context.Context, connection string) (addresses []string, err error) {
	sessions, err := get[[]struct {
		Links []struct {
			Address any `json:"target_address"`
		} `json:"incoming_links"`
	}](ctx, c, Path("connections", connection, "sessions"))
	if hasStatus(err, http.StatusBadRequest) {
		return nil, nil // The connection speaks another protocol.
	}
	for _, session := range sessions {
		for _, link := range session.Links {
			address, _ := link.Address.(string)
			addresses = append(addresses, address)
		}
	}
	return addresses, err
}

// ExchangeType is what decides how an exchange routes.
type ExchangeType struct {
	Name      string         `json:"name"`
	Type      string         `json:"type"`
	Arguments map[string]any `json:"arguments"`
}

// ExchangeTypes lists a virtual host's exchanges.
func (c *Client) ExchangeTypes(ctx context.Context, vhost string) ([]ExchangeType, error) {
	return get[[]ExchangeType](ctx, c, Path("exchanges", vhost)+"?disable_stats=true&columns=name,type,arguments")
}

// SourcedBinding is a binding with the exchange that it leads from.
type SourcedBinding struct {
	Binding

	Source string `json:"source"`
}

// BindingsIn lists a virtual host's bindings.
func (c *Client) BindingsIn(ctx context.Context, vhost string) ([]SourcedBinding, error) {
	return get[[]SourcedBinding](ctx, c, Path("bindings", vhost))
}
