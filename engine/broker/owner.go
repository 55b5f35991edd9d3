package broker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ownerPatience is ample for a running queue. For one whose node is down, the
// broker tries again for over a minute.
const ownerPatience = 10 * time.Second

var errStranded = fmt.Errorf("its node is %w", ErrUnavailable)

// CheckUnowned returns nil if there is no exclusive queue of that name, and
// ErrExclusive if another connection has it. The queue of a node that died can
// stay, ownerless and locked, until that node is back: that is ErrUnavailable,
// and may cost this connection.
func (c *Conn) CheckUnowned(ctx context.Context, queue string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, ownerPatience, errStranded)
	defer cancel()
	if _, err := c.Inspect(ctx, queue); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}
