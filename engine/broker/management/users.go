package management

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
)

// Identity is a user and its tags.
type Identity struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

// Has reports whether the user has the tag.
func (i Identity) Has(tag string) bool { return slices.Contains(i.Tags, tag) }

// Whoami returns the user that the client calls as.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	return getPromptly[Identity](ctx, c, whoamiPath)
}

// HasUser reports whether the broker's own database has the user. Only an administrator may ask.
func (c *Client) HasUser(ctx context.Context, name string) (bool, error) {
	err := c.Get(ctx, Path("users", name), nil)
	if IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// UserLimits returns a user's "max-connections" and "max-channels", where set.
func (c *Client) UserLimits(ctx context.Context, user string) (map[string]int, error) {
	if user == "" { // The path would be that of every user's limits.
		return nil, errors.New("could not read the user's limits, because the user's name is not known")
	}
	var listed []struct{ Value map[string]int }
	if err := c.Get(ctx, Path("user-limits", user), &listed); err != nil || len(listed) == 0 {
		return nil, err
	}
	limits := listed[0].Value
	maps.DeleteFunc(limits, func(_ string, most int) bool { return most < 0 })
	return limits, nil
}

// VhostsLimitingConnections returns those of the user's vhosts that have a "max-connections".
func (c *Client) VhostsLimitingConnections(ctx context.Context) (map[string]bool, error) {
	listed, err := get[[]struct {
		Vhost string
		Value map[string]int
	}](ctx, c, "/vhost-limits")
	limiting := map[string]bool{}
	for _, limits := range listed {
		if most, set := limits.Value["max-connections"]; set && most >= 0 {
			limiting[limits.Vhost] = true
		}
	}
	return limiting, err
}

// Connection is a client's connection to any node.
type Connection struct {
	// Name has both ends' addresses, as the broker sees them.
	Name     string `json:"name"`
	Vhost    string `json:"vhost"`
	Protocol string `json:"protocol"`
}

// ConnectionsOf lists a user's connections, and needs no metrics. Listing another
// user's connections needs the monitoring tag.
func (c *Client) ConnectionsOf(ctx context.Context, username string) ([]Connection, error) {
	path := Path("connections", "username", username)
	if err := c.checkSlashes(ctx, path); err != nil {
		return nil, err
	}
	var connections []Connection
	err := c.call(ctx, http.MethodGet, path, nil, &connections)
	// On 3.10 that call always fails for a login without the tag. The full listing shows such a login only its own connections.
	if hasStatus(err, http.StatusInternalServerError) && username == c.Login.Username {
		err = c.Get(ctx, "/connections?disable_stats=true", &connections)
	}
	return connections, err
}
