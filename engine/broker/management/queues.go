package management

import (
	"context"
	"encoding/json"
	"slices"
	"time"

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
	// Node hosts a classic queue, and State is "down" while that node is down.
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
	return get[[]Queue](ctx, c, Path("queues", vhost)+query)
}

// QueueTotals are a queue's own counts, which need no metrics. A classic queue
// gives them when asked. A quorum queue refreshes them every [QuorumTick].
type QueueTotals struct {
	Name      string           `json:"name"`
	Type      config.QueueType `json:"type"`
	Exclusive bool             `json:"exclusive"`
	// Messages is nil for a queue that did not answer.
	Messages       *int64 `json:"messages"`
	Ready          int64  `json:"messages_ready"`
	Unacknowledged int64  `json:"messages_unacknowledged"`
}

// QuorumTick is how often a quorum queue reports its counts.
const QuorumTick = 5 * time.Second

const totalsQuery = "?disable_stats=true&enable_queue_totals=true&columns=name,type,exclusive,messages,messages_ready,messages_unacknowledged"

// Totals asks each of a virtual host's queues for its counts. The broker finds
// the queues in a different way than for [Client.Queues], so either listing checks the other.
func (c *Client) Totals(ctx context.Context, vhost string) ([]QueueTotals, error) {
	return get[[]QueueTotals](ctx, c, Path("queues", vhost)+totalsQuery)
}

// TotalsOf asks one queue.
func (c *Client) TotalsOf(ctx context.Context, vhost, name string) (QueueTotals, error) {
	return get[QueueTotals](ctx, c, Path("queues", vhost, name)+totalsQuery)
}

// Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
}

// DefaultExchange is the API's name for the exchange to which every queue is bound.
const DefaultExchange = "amq.default"

// BindingsFrom lists an exchange's bindings.
func (c *Client) BindingsFrom(ctx context.Context, vhost, exchange string) ([]Binding, error) {
	return get[[]Binding](ctx, c, Path("exchanges", vhost, exchange, "bindings", "source"))
}

// MachineVersion returns the version of the state machine that a quorum queue
// runs, which is the lowest that its members support. It is 0 if one of them is silent.
func (c *Client) MachineVersion(ctx context.Context, vhost, name string) (int, error) {
	var members []map[string]any
	if err := c.Get(ctx, Path("queues", "quorum", vhost, name, "status"), &members); err != nil || len(members) == 0 {
		return 0, err
	}
	versions := make([]float64, len(members))
	for i, member := range members {
		versions[i], _ = member["Machine Version"].(float64)
	}
	return int(slices.Min(versions)), nil
}

// QueueStats are a queue's metrics. They are seconds old, and all zero for a
// new queue or where metrics are off: hints, never a depth.
type QueueStats struct {
	// Messages is nil if there are no metrics.
	Messages       *int64 `json:"messages"`
	Ready          int64  `json:"messages_ready"`
	ReadyBytes     int64  `json:"message_bytes_ready"`
	Unacknowledged int64  `json:"messages_unacknowledged"`
	// Persistent is collected together with ReadyBytes. The other counts can be from another moment.
	Persistent int64 `json:"messages_persistent"`
	// Delayed are waiting for a retry, from 4.3. No reader is given them.
	Delayed int64 `json:"messages_delayed"`
	// LiveConsumers leaves out those whose node is lost.
	LiveConsumers int `json:"consumers"`
	Consumers     []struct {
		Tag string `json:"consumer_tag"`
		// Arguments is an object, or on some releases an empty list.
		Arguments any `json:"arguments"`
		// Status is "suspected_down" for a consumer whose node is lost.
		Status string `json:"activity_status"`
	} `json:"consumer_details"`
	Traffic struct {
		Acks       int64 `json:"ack"`
		Publishing struct {
			PerSecond float64 `json:"rate"`
		} `json:"publish_details"`
	} `json:"message_stats"`
}

// HeldOnLostNode reports whether a quorum queue's messages are with consumers that
// are all on lost nodes. From 4.3 it waits a minute before it takes them back.
func (s QueueStats) HeldOnLostNode() bool { return s.Unacknowledged > 0 && s.LiveConsumers == 0 }

// MeanSize returns the mean body size of the ready messages, rounded up, or 0 if it is unknown.
func (s QueueStats) MeanSize() int64 {
	if s.Ready == 0 {
		return 0
	}
	return s.ReadyBytes/s.Ready + 1
}

// QueueStats returns one queue's metrics.
func (c *Client) QueueStats(ctx context.Context, vhost, name string) (QueueStats, error) {
	return get[QueueStats](ctx, c, Path("queues", vhost, name))
}

// QueueSize is the part of a queue's metrics that says how much it holds. A stream has no Bytes.
type QueueSize struct {
	Name     string `json:"name"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"message_bytes"`
}

// QueueSizes returns the sizes of a virtual host's queues, by name. They lag as [QueueStats] do.
func (c *Client) QueueSizes(ctx context.Context, vhost string) (map[string]QueueSize, error) {
	listed, err := get[[]QueueSize](ctx, c, Path("queues", vhost)+"?columns=name,messages,message_bytes")
	sizes := make(map[string]QueueSize, len(listed))
	for _, size := range listed {
		sizes[size.Name] = size
	}
	return sizes, err
}

// QueueCondition is what a queue is now. It does not lag, and needs no metrics.
type QueueCondition struct {
	Type  config.QueueType
	State string
}

// Leaderless reports whether a quorum queue's leader, or its majority, is on nodes that are down.
func (c QueueCondition) Leaderless() bool { return c.State == "down" || c.State == "minority" }

// ConditionOf asks about one queue.
func (c *Client) ConditionOf(ctx context.Context, vhost, name string) (QueueCondition, error) {
	return get[QueueCondition](ctx, c, Path("queues", vhost, name)+"?disable_stats=true&columns=type,state")
}
