package management

import (
	"context"
	"errors"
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
	err := c.getPromptly(ctx, whoamiPath, &identity)
	return identity, err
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
		return nil, errors.New("the user is not known")
	}
	var listed []struct{ Value map[string]int }
	if err := c.Get(ctx, Path("user-limits", user), &listed); err != nil || len(listed) == 0 {
		return nil, err
	}
	limits := listed[0].Value
	maps.DeleteFunc(limits, func(_ string, most int) bool { return most < 0 })
	return limits, nil
}
