package management

import (
	"context"
	"encoding/json"
)

// PublishCounters are how many publishes have reached a vhost's queues. They
// are seconds old, leave out dead letters, and start again with their node.
type PublishCounters struct {
	// Queues has every queue by its name.
	Queues map[string]QueueCounters
	// DefaultExchange is how many were sent to the default exchange.
	DefaultExchange int64
}

// QueueCounters are those of one queue. Its publishes and acknowledgements leave out AMQP 1.0.
type QueueCounters struct {
	Published int64
	// Accounted is the messages that the queue holds, and those that consumers have taken for good. It is nil if the queue gives no total.
	Accounted *int64
}

type counted struct {
	Name     string       `json:"name"`
	Messages *int64       `json:"messages"`
	Stats    messageStats `json:"message_stats"`
}

type messageStats struct {
	ToQueue        int64 `json:"publish"`
	ToExchange     int64 `json:"publish_in"`
	Acknowledged   int64 `json:"ack"`
	DeliveredNoAck int64 `json:"deliver_no_ack"`
	GotNoAck       int64 `json:"get_no_ack"`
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
	queues, err := get[[]counted](ctx, c, Path("queues", vhost)+
		"?columns=name,messages,message_stats.publish,message_stats.ack,message_stats.deliver_no_ack,message_stats.get_no_ack")
	if err != nil {
		return nil, err
	}
	exchange, err := get[counted](ctx, c, Path("exchanges", vhost, DefaultExchange))
	counters := &PublishCounters{Queues: make(map[string]QueueCounters, len(queues)), DefaultExchange: exchange.Stats.ToExchange}
	for _, q := range queues {
		queue := QueueCounters{Published: q.Stats.ToQueue}
		if q.Messages != nil {
			queue.Accounted = new(*q.Messages + q.Stats.Acknowledged + q.Stats.DeliveredNoAck + q.Stats.GotNoAck)
		}
		counters.Queues[q.Name] = queue
	}
	return counters, err
}
