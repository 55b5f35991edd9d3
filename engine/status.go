package engine

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// searchAfterStop is short enough for a job that was told to stop to end promptly.
const searchAfterStop = 2 * time.Second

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

// lastGoodCopies also searches after ctx has ended, because that is how a continuous backup ends.
func lastGoodCopies(ctx context.Context, store storage.Store, m *manifest.Manifest) manifest.LastGoodCopies {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), searchAfterStop)
		defer cancel()
	}
	return catalog.LastGoodCopies(ctx, store, m)
}
