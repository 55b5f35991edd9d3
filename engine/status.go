package engine

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// StatusRequest asks about the series in the job's storage that have its labels.
type StatusRequest struct {
	Job    config.Job    `json:"job"`
	MaxAge time.Duration `json:"max_age"`
}

// Status says whether each series has a recent and whole backup. What is wrong
// with the backups is in the result; an error means that storage could not be read.
func Status(ctx context.Context, req StatusRequest, _ event.Observer) (*catalog.Status, error) {
	backups, err := openArchive(ctx, req.Job)
	if err != nil {
		return nil, err
	}
	return catalog.CheckStatus(ctx, backups, req.Job.Labels, req.MaxAge)
}
