package management

import (
	"context"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// A node reports its plugins with its statistics, by default every five seconds.
	statisticsTimeout = 12 * time.Second
	statisticsPoll    = 250 * time.Millisecond
)

// Plugins has the plugins that are enabled or running on some node, among other Erlang applications.
type Plugins []string

// Has reports whether a plugin is there, or one that extends it, as
// rabbitmq_shovel_management extends rabbitmq_shovel.
func (p Plugins) Has(plugin string) bool {
	return slices.ContainsFunc(p, func(name string) bool { return strings.HasPrefix(name, plugin) })
}

// Plugins returns none where statistics are off, or without the monitoring tag.
// A list that lacks a wanted plugin may be older than that plugin, so Plugins waits for the next list.
func (c *Client) Plugins(ctx context.Context, wanted []string) (Plugins, error) {
	var first, latest pluginReport
	_, err := wait.Until(ctx, statisticsTimeout, statisticsPoll, func() (_ bool, err error) {
		if latest, err = c.reportPlugins(ctx); first.plugins == nil {
			first = latest
		}
		lacksOne := slices.ContainsFunc(wanted, func(plugin string) bool { return !latest.plugins.Has(plugin) })
		return !lacksOne || len(latest.plugins) == 0 || latest.uptime != first.uptime, err
	})
	return latest.plugins, err
}

type pluginReport struct {
	plugins Plugins
	// uptime tells one report from the next.
	uptime int64
}

func (c *Client) reportPlugins(ctx context.Context) (report pluginReport, err error) {
	var nodes []struct {
		Uptime       int64
		Applications entries
		// Enabled also has those that a booting node has yet to start.
		Enabled []string `json:"enabled_plugins"`
	}
	// Without the name, a node that has no statistics would be an empty list in place of an object.
	if err := c.Get(ctx, "/nodes?columns=name,uptime,applications,enabled_plugins", &nodes); err != nil && !IsDenied(err) {
		return report, err
	}
	for _, node := range nodes {
		report.plugins = slices.Concat(report.plugins, node.Enabled, node.Applications.texts("name"))
		report.uptime += node.Uptime
	}
	return report, nil
}
