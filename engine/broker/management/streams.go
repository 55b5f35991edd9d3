package management

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
)

// NamedStreamConsumers returns the names under which a stream's attached consumers
// store offsets, sorted. Like all metrics they are seconds old.
func (c *Client) NamedStreamConsumers(ctx context.Context, vhost, stream string) (names []string, _ error) {
	var answer struct {
		Consumers []struct {
			Arguments struct{ Name any }
		} `json:"consumer_details"`
	}
	if err := c.Get(ctx, Path("queues", vhost, stream), &answer); err != nil && !IsNotFound(err) {
		return nil, err
	}
	for _, consumer := range answer.Consumers {
		if name, _ := consumer.Arguments.Name.(string); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// HasStreamPlugin reports whether the broker shows that it speaks the stream protocol.
// Only a monitoring user sees listeners; any other sees the plugin's management pages.
func (c *Client) HasStreamPlugin(ctx context.Context, vhost string) (bool, error) {
	var overview struct{ Listeners entries }
	if err := c.Get(ctx, "/overview", &overview); err != nil {
		return false, err
	}
	if protocols := overview.Listeners.texts("protocol"); len(protocols) > 0 {
		return slices.ContainsFunc(protocols, func(protocol string) bool { return strings.HasPrefix(protocol, "stream") }), nil
	}
	switch err := c.Get(ctx, Path("stream", "connections", vhost)+"?columns=name", nil); {
	case err == nil, hasStatus(err, http.StatusBadRequest): // The plugin answers 400 when metrics are off.
		return true, nil
	case IsNotFound(err):
		return false, nil
	default:
		return false, err
	}
}

// Clock returns the broker's time in whole seconds, or our own time if the answer has none.
func (c *Client) Clock(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, promptTimeout)
	defer cancel()
	response, err := c.roundTrip(ctx, http.MethodGet, whoamiPath, nil)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	if now, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		return now, nil
	}
	return time.Now(), nil
}
