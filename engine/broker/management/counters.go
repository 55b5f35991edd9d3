package management

import (
	"context"
	"encoding/json"
)

// PublishCounters are how many publishes have reached a vhost's queues. They
// are seconds old, leave out dead letters, and start again with their node.
type PublishCounters struct {
	// Queues has every queue by its name.
	Queues map[string]int64
	// DefaultExchange is how many were sent to the default exchange.
	DefaultExchange int64
}

type counted struct {
	Name  string       `json:"name"`
	Stats messageStats `json:"message_stats"`
}

type messageStats struct {
	ToQueue    int64 `json:"publish"`
	ToExchange int64 `json:"publish_in"`
}

// UnmarshalJSON also takes the empty list that the broker sends for an empty object.
func (s *messageStats) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" {
		return nil
	}
	type plain messageStats
	return json.Unmarshal(data, (*plain)(s))
}

// PublishCounters returns nil if the broker is set not to count.
func (c *Client) PublishCounters(ctx context.Context, vhost string) (*PublishCounters, error) {
	settings, err := get[struct {
		RatesMode string `json:"rates_mode"`
		Disabled  bool   `json:"disable_stats"`
	}](ctx, c, "/overview?columns=rates_mode,disable_stats")
	if err != nil || settings.Disabled || settings.RatesMode == "" || settings.RatesMode == "none" {
		return nil, err
	}
	queues, err := get[[]counted](ctx, c, Path("queues", vhost)+"?columns=name,message_stats.publish")
	if err != nil {
		return nil, err
	}
	exchange, err := get[counted](ctx, c, Path("exchanges", vhost, DefaultExchange))
	counters := &PublishCounters{Queues: make(map[string]int64, len(queues)), DefaultExchange: exchange.Stats.ToExchange}
	for _, q := range queues {
		counters.Queues[q.Name] = q.Stats.ToQueue
	}
	return counters, err
}
