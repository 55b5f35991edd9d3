package management

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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

// ErrNoMemoryFigures means that the broker does not report its memory limit.
var ErrNoMemoryFigures = errors.New("the broker's management metrics are off, so it reports no memory limit")

// NodeMemory is a node's memory use against the limit at which it raises an alarm.
type NodeMemory struct {
	Node        string
	Used, Limit int64
}

// Usable is how much a read may fill. It stops short of the alarm, which blocks
// every publisher in the cluster.
func (m NodeMemory) Usable() int64 { return m.Limit / 10 * 9 }

// Headroom is how much of that is free.
func (m NodeMemory) Headroom() int64 { return m.Usable() - m.Used }

// Fullest returns the node with the least headroom. nodes must not be empty.
func Fullest(nodes []NodeMemory) NodeMemory {
	return slices.MinFunc(nodes, func(a, b NodeMemory) int { return cmp.Compare(a.Headroom(), b.Headroom()) })
}

// Memory measures every running node. It needs the monitoring tag.
func (c *Client) Memory(ctx context.Context) ([]NodeMemory, error) {
	var nodes []struct {
		Name    string `json:"name"`
		Running bool   `json:"running"`
		Limit   int64  `json:"mem_limit"`
	}
	if err := c.Get(ctx, "/nodes?columns=name,running,mem_limit", &nodes); err != nil {
		return nil, err
	}
	var measured []NodeMemory
	for _, node := range nodes {
		if !node.Running {
			continue
		}
		if node.Limit == 0 {
			return nil, ErrNoMemoryFigures
		}
		used, err := c.memoryUsed(ctx, node.Name)
		if err != nil {
			return nil, fmt.Errorf("could not measure the memory of node %s: %w", node.Name, err)
		}
		measured = append(measured, NodeMemory{Node: node.Name, Used: used, Limit: node.Limit})
	}
	return measured, nil
}

// memoryUsed asks the node itself: the figure in the node list is seconds old.
func (c *Client) memoryUsed(ctx context.Context, node string) (int64, error) {
	var answer struct {
		Memory struct {
			Strategy string
			Total    map[string]int64
		}
	}
	if err := c.Get(ctx, Path("nodes", node, "memory"), &answer); err != nil {
		return 0, err
	}
	if used, ok := answer.Memory.Total[answer.Memory.Strategy]; ok {
		return used, nil
	}
	return answer.Memory.Total["erlang"], nil
}
