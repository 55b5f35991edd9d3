package restore

import (
	"context"
	"fmt"
)

// fitConnections keeps to half of a vhost's limit. The rest is for the claim,
// for connections that the broker still counts, and for applications.
func (r *restore) fitConnections(v *vhost) {
	// A claim, a publisher, and one that has just been closed.
	const least = 3
	if v.after == nil {
		return
	}
	most, limited := v.after.VhostLimit(v.name, "max-connections")
	if !limited {
		return
	}
	r.target.connections = min(r.target.connections, int(max(1, most/2)))
	if most < least {
		r.refuse("", fmt.Sprintf("vhost %q has a max-connections of %d, and a restore needs %d", v.name, most, least),
			"set a higher limit on the target's vhost, which the restore then keeps")
	}
}

// fitUserLimits does the same for the user's own limits, where they can be read.
func (t *target) fitUserLimits(ctx context.Context) {
	// A connection has a channel for requests and one to publish on; another may be idle.
	const channelsPerConnection = 3
	if t.endpoint.Management == nil {
		return
	}
	limits, err := t.endpoint.Management.UserLimits(ctx, t.endpoint.Username)
	if most, limited := limits["max-connections"]; limited {
		t.connections = min(t.connections, max(1, most/2))
	}
	most, limited := limits["max-channels"]
	if limited {
		t.connections = min(t.connections, max(1, most/2/channelsPerConnection))
	}
	t.channelsToSpare = err == nil && !limited
}
