package management

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Traffic counts what clients have done to a queue, as of the last sweep of the metrics collector.
type Traffic struct {
	Published int64 `json:"publish"`
	Acks      int64 `json:"ack"`
	// Delivered and Got needed no acknowledgement.
	Delivered int64 `json:"deliver_no_ack"`
	Got       int64 `json:"get_no_ack"`
	EmptyGets int64 `json:"get_empty"`
}

// Removed is how many messages clients have taken for good.
func (t Traffic) Removed() int64 { return t.Acks + t.Delivered + t.Got }

type queueTraffic struct {
	Name    string  `json:"name"`
	Traffic Traffic `json:"message_stats"`
}

// Traffic returns the counters of a virtual host's queues, by name.
func (c *Client) Traffic(ctx context.Context, vhost string) (map[string]Traffic, error) {
	queues, err := get[[]queueTraffic](ctx, c, Path("queues", vhost)+"?columns=name,message_stats")
	traffic := make(map[string]Traffic, len(queues))
	for _, q := range queues {
		traffic[q.Name] = q.Traffic
	}
	return traffic, err
}

// TrafficOf returns one queue's counters.
func (c *Client) TrafficOf(ctx context.Context, vhost, name string) (Traffic, error) {
	q, err := get[queueTraffic](ctx, c, Path("queues", vhost, name)+"?columns=name,message_stats")
	return q.Traffic, err
}

// CountsTraffic reports whether the broker is set up to keep [Traffic].
func (c *Client) CountsTraffic(ctx context.Context) (bool, error) {
	overview, err := get[struct {
		Disabled  bool   `json:"disable_stats"`
		RatesMode string `json:"rates_mode"`
	}](ctx, c, "/overview")
	return !overview.Disabled && overview.RatesMode != "none", err
}

// Peer is a client's connection. Only a user with the monitoring tag sees those of other users.
type Peer struct {
	Connection string `json:"connection_name"`
	User       string `json:"user"`
}

func (p Peer) String() string { return fmt.Sprintf("%q of user %q", p.Connection, p.User) }

// Consumers returns the connection of each consumer in a virtual host, by the queue's name.
// It is from the metrics. They list a stream's consumer for minutes after its channel has closed, so one without a channel is left out.
func (c *Client) Consumers(ctx context.Context, vhost string) (map[string][]Peer, error) {
	consumers, err := get[[]struct {
		Queue   struct{ Name string }
		Tag     string          `json:"consumer_tag"`
		Channel json.RawMessage `json:"channel_details"`
	}](ctx, c, Path("consumers", vhost))
	peers := map[string][]Peer{}
	for _, consumer := range consumers {
		var peer Peer
		// The broker may write missing details as an empty list.
		hasChannel := json.Unmarshal(consumer.Channel, &peer) == nil && peer.Connection != ""
		// The stream protocol has no channels, and its consumers are removed at once.
		if hasChannel || strings.HasPrefix(consumer.Tag, "stream.subid-") {
			peers[consumer.Queue.Name] = append(peers[consumer.Queue.Name], peer)
		}
	}
	return peers, err
}

// Publishers returns the open connections that have published anything in a virtual host.
func (c *Client) Publishers(ctx context.Context, vhost string) (peers []Peer, _ error) {
	channels, err := get[[]struct {
		User       string
		Connection struct{ Name string } `json:"connection_details"`
		Traffic    Traffic               `json:"message_stats"`
	}](ctx, c, Path("vhosts", vhost, "channels"))
	for _, ch := range channels {
		if peer := (Peer{ch.Connection.Name, ch.User}); ch.Traffic.Published > 0 && !slices.Contains(peers, peer) {
			peers = append(peers, peer)
		}
	}
	return peers, err
}
