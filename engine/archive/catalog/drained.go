package catalog

import (
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// drainAbandonedAfter is many times the interval at which a drain renews its claim, since clocks differ.
const drainAbandonedAfter = 5 * time.Minute

// ErrOnlyCopy is why a drained backup is kept.
var ErrOnlyCopy = reason.OnlyCopy.Because("its messages were drained from their queues, so it may be their only copy. " +
	"To delete it, name its id to prune")

// DrainRemark says what a Drained backup holds.
func (e Entry) DrainRemark() string {
	remark := fmt.Sprintf("it holds %s drained from the broker", terminal.Count(e.DrainedMessages, "message"))
	if e.Status == manifest.Running {
		remark += ", and its drain has not ended"
	}
	return remark
}

// drainProtection lets a drained backup that is named by its id be deleted, unless its job is still moving messages into it.
func drainProtection(ctx context.Context, backups *archive.Archive, entry Entry) (reason.Reason, error) {
	if entry.Status != manifest.Running {
		return reason.Reason{}, nil
	}
	alive, err := lease.ClaimedSince(ctx, backups.Store(), entry.ID, time.Now().Add(-drainAbandonedAfter))
	if !alive {
		return reason.Reason{}, err
	}
	return reason.Running.Because("a job is draining messages into it. Stop that job first. If the job was killed, try again in %v", drainAbandonedAfter), err
}
