package management

import (
	"context"
	"maps"
	"slices"
)

// Identity is a user and their tags.
type Identity struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

// Has reports whether the user has the tag.
func (i Identity) Has(tag string) bool { return slices.Contains(i.Tags, tag) }

// Whoami returns the user that the client calls as.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	var identity Identity
	err := c.getPromptly(ctx, "/whoami", &identity)
	return identity, err
}

// UserLimits returns a user's "max-connections" and "max-channels", where set.
func (c *Client) UserLimits(ctx context.Context, user string) (map[string]int, error) {
	var listed []struct{ Value map[string]int }
	if err := c.Get(ctx, Path("user-limits", user), &listed); err != nil || len(listed) == 0 {
		return nil, err
	}
	limits := listed[0].Value
	maps.DeleteFunc(limits, func(_ string, most int) bool { return most < 0 })
	return limits, nil
}
