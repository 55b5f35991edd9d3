package management

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// MemoryAlarm reports whether any node has one in force. Unlike
// [Client.Memory], it needs neither the monitoring tag nor metrics.
func (c *Client) MemoryAlarm(ctx context.Context) (bool, error) {
	request, err := c.newRequest(ctx, http.MethodGet, "/health/checks/alarms", nil)
	if err != nil {
		return false, err
	}
	// A check that fails has an error's status, and its findings in the body.
	response, err := c.http.Do(request)
	if err != nil {
		return false, c.unreachable(ctx, err)
	}
	defer response.Body.Close()
	type alarm struct{ Resource string }
	var answer struct{ Alarms []alarm }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return slices.Contains(answer.Alarms, alarm{Resource: "memory"}), err
}

// MetricsAreOff tells a broker that keeps no metrics from one that has none yet.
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
	var condition QueueCondition
	err := c.Get(ctx, Path("queues", vhost, name)+"?disable_stats=true&columns=type,state", &condition)
	return condition, err
}
