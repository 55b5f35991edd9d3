package management

import (
	"context"
	"encoding/json"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Queue is a queue as it was declared. It comes from the metadata store, so
// unlike [QueueStats] it does not lag.
type Queue struct {
	Vhost      string                     `json:"vhost"`
	Name       string                     `json:"name"`
	Type       config.QueueType           `json:"type"`
	Durable    bool                       `json:"durable"`
	AutoDelete bool                       `json:"auto_delete"`
	Exclusive  bool                       `json:"exclusive"`
	Arguments  map[string]json.RawMessage `json:"arguments"`
	// Node is a classic queue's home, and State is "down" while that is.
	Node  string `json:"node"`
	State string `json:"state"`
	// Members are the nodes that have a replica.
	Members []string `json:"members"`

	// From 4.0 the broker names the policies in force. Before, EffectivePolicy is nil.
	Policy          string          `json:"policy"`
	OperatorPolicy  string          `json:"operator_policy"`
	EffectivePolicy json.RawMessage `json:"effective_policy_definition"`
}

// Queues lists a virtual host's queues.
func (c *Client) Queues(ctx context.Context, vhost string) ([]Queue, error) {
	const query = "?disable_stats=true&columns=vhost,name,type,durable,auto_delete,exclusive,arguments,node,state,members," +
		"policy,operator_policy,effective_policy_definition"
	var queues []Queue
	err := c.getPatiently(ctx, Path("queues", vhost)+query, &queues)
	return queues, err
}

// QueueStats are a queue's metrics. They are seconds old, and all zero for a
// new queue or where metrics are off: hints, never a depth.
type QueueStats struct {
	// Messages is nil if there are no metrics.
	Messages       *int64 `json:"messages"`
	Ready          int64  `json:"messages_ready"`
	ReadyBytes     int64  `json:"message_bytes_ready"`
	Unacknowledged int64  `json:"messages_unacknowledged"`
	// Delayed are waiting for a retry, from 4.3. No reader is given them.
	Delayed   int64 `json:"messages_delayed"`
	Consumers []struct {
		Tag string `json:"consumer_tag"`
		// Status is "suspected_down" for one whose node is lost.
		Status string `json:"activity_status"`
	} `json:"consumer_details"`
	Traffic struct {
		Acks       int64 `json:"ack"`
		Publishing struct {
			PerSecond float64 `json:"rate"`
		} `json:"publish_details"`
	} `json:"message_stats"`
}

// MeanSize returns the mean body size of the ready messages, rounded up, or 0 if it is unknown.
func (s QueueStats) MeanSize() int64 {
	if s.Ready == 0 {
		return 0
	}
	return s.ReadyBytes/s.Ready + 1
}

// QueueStats returns one queue's metrics.
func (c *Client) QueueStats(ctx context.Context, vhost, name string) (QueueStats, error) {
	var stats QueueStats
	err := c.Get(ctx, Path("queues", vhost, name), &stats)
	return stats, err
}
