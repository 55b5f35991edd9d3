// Package engine has the calls that the provider and the executor make. Each
// takes a request, checks its job, opens storage, reports to an observer and
// returns a result. Requests and results marshal to JSON, so that package remote
// can make the same calls in another process.
package engine

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
)

// Version is the release; the linker sets it.
var Version = "dev"

// openStore returns the job's storage, or the error from validate.
func openStore(ctx context.Context, job config.Job, validate func(config.Job) error) (storage.Store, error) {
	if err := validate(job); err != nil {
		return nil, err
	}
	return backends.Open(ctx, job.Storage)
}

// openArchive is for the calls that use only storage, whatever the job's mode.
func openArchive(ctx context.Context, job config.Job) (*archive.Archive, error) {
	job.Mode = ""
	store, err := openStore(ctx, job, config.Job.Validate)
	if err != nil {
		return nil, err
	}
	return archive.New(store, job.Encryption)
}
