package engine

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// FindQueues is [List] for the backups that hold a queue which matches one of the patterns.
func FindQueues(ctx context.Context, job config.Job, patterns []string, observer event.Observer) (*catalog.QueueSearch, error) {
	backups, err := openArchive(ctx, job)
	if err != nil {
		return nil, err
	}
	search, err := catalog.FindQueues(ctx, backups, job.Labels, patterns)
	if err != nil {
		return nil, err
	}
	for _, entry := range search.Unreadable {
		observer.Log().Warn(fmt.Sprintf("backup %q may hold the queue, and cannot be read: %s", entry.ID, entry.Problem))
	}
	return search, nil
}
