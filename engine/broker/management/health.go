package management

import (
	"context"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// MemoryAlarm reports whether any node has a memory alarm.
func (c *Client) MemoryAlarm(ctx context.Context) (bool, error) {
	alarms, err := c.Alarms(ctx)
	return slices.Contains(alarms, Alarm{Resource: "memory"}), err
}

// Alarm is a shortage on a node, which blocks every publisher in the cluster.
type Alarm struct{ Resource string }

// Alarms returns the alarms in force. Unlike [Client.Memory], it needs neither the
// monitoring tag nor metrics.
func (c *Client) Alarms(ctx context.Context) ([]Alarm, error) {
	var answer struct{ Alarms []Alarm }
	err := c.getHealth(ctx, "/health/checks/alarms", &answer)
	return answer.Alarms, err
}

// MetricsAreOff tells a broker that keeps no metrics from a broker that has none yet.
func (c *Client) MetricsAreOff(ctx context.Context) (bool, error) {
	var overview struct {
		Off bool `json:"disable_stats"`
	}
	err := c.Get(ctx, "/overview?columns=disable_stats", &overview)
	return overview.Off, err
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
