package management

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// ErrSlashesAltered means that paths with %2F, such as all of the vhost "/", do
// not reach the broker as they were sent.
var ErrSlashesAltered = errors.New("a proxy rejects or decodes %2F in paths")

// checkSlashes fails if path has an encoded slash that would not arrive intact.
// The answer to such a path would be a 404, or that of another endpoint.
func (c *Client) checkSlashes(ctx context.Context, path string) error {
	if path, _, _ = strings.Cut(path, "?"); !strings.Contains(path, "%2F") {
		return nil
	}
	if c.slashesLock.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.slashesLock.Release(1)
	if c.slashesChecked {
		return nil
	}
	altered, err := c.altersSlashes(ctx)
	if err != nil {
		return err
	}
	if altered {
		return fmt.Errorf(`%w on the way to %s, so names with a slash, such as the vhost "/", cannot be reached. `+
			`In Apache, set "AllowEncodedSlashes NoDecode" and add "nocanon" to ProxyPass. `+
			`In nginx, give proxy_pass no path after the port. Or set management_url to the broker itself`, ErrSlashesAltered, c.base)
	}
	c.slashesChecked = true
	return nil
}

func (c *Client) altersSlashes(ctx context.Context) (bool, error) {
	const slashed, plain = "rabbitmq-backup/probe", "rabbitmq-backup-probe"
	if intact, err := c.echoes(ctx, slashed); intact || err != nil {
		return false, err
	}
	// A proxy that hides the health checks shows nothing about slashes.
	if works, err := c.echoes(ctx, plain); !works || err != nil {
		return false, err
	}
	// One wrong answer is not enough to blame the proxy.
	intact, err := c.echoes(ctx, slashed)
	return !intact, err
}

// echoes reports whether the broker received name in a path. It asks for a
// listener of that name: on every release, and for any user, the check's
// failure repeats the name.
func (c *Client) echoes(ctx context.Context, name string) (bool, error) {
	var answer struct{ Missing json.RawMessage }
	err := c.getHealth(ctx, Path("health", "checks", "protocol-listener", name), &answer)
	// A proxy may put its own page in place of the check's 503.
	if ctx.Err() != nil || errors.Is(err, ErrLoginRefused) || errors.Is(err, ErrUnreachable) && !hasStatus(err, http.StatusServiceUnavailable) {
		return false, err
	}
	missing := []string{""}
	// It is a list from 4.1, and one name before. Anything else is no echo.
	if json.Unmarshal(answer.Missing, &missing[0]) != nil {
		_ = json.Unmarshal(answer.Missing, &missing)
	}
	return slices.Contains(missing, name), nil
}
