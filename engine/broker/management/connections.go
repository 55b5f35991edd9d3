package management

import (
	"context"
	"net/http"
)

// Connection is a client's connection to any node.
type Connection struct {
	// Name has both ends' addresses, as the broker sees them.
	Name  string `json:"name"`
	Vhost string `json:"vhost"`
}

// ConnectionsOf lists a user's connections, and needs no metrics. Another user's
// take the monitoring tag.
func (c *Client) ConnectionsOf(ctx context.Context, username string) ([]Connection, error) {
	path := Path("connections", "username", username)
	if err := c.checkSlashes(ctx, path); err != nil {
		return nil, err
	}
	var connections []Connection
	err := c.call(ctx, http.MethodGet, path, nil, &connections)
	// 3.10 always fails so for a login without the tag, whose own connections are all that it lists.
	if hasStatus(err, http.StatusInternalServerError) && username == c.Login.Username {
		err = c.Get(ctx, "/connections?disable_stats=true", &connections)
	}
	return connections, err
}
